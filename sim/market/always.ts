import { Bid } from '../../src/kinds/bid.ts';
import { isAbandoned, isFinished } from '../../src/kinds/contract-phase.ts';
import { EphemeralInfra, Infra } from '../../src/kinds/infra.ts';
import { Bidder } from '../../src/kinds/parties.ts';
import { bytesOf } from '../../src/kinds/quantity.ts';
import { firstFault, nameOf } from './ledger.ts';

/** What must hold after every step, whatever goes wrong. */
export function checkAlways({ world, requester, bidders, ledger }) {
  world.always('at most one machine for a contract', () =>
    firstFault(
      ledger.contracts.values(),
      ({ object, guests }) => guests.length > 1 && `${object.metadata.name} has had ${guests.length} guests`,
    ),
  );

  world.always('no machine without a receipt', () =>
    firstFault(ledger.running, (machine) => {
      if (!ledger.receipts.has(machine.bid)) return `${nameOf(machine)} has no receipt`;
      return !machine.contract && `${nameOf(machine)} belongs to no contract`;
    }),
  );

  world.always('nothing is reported released while its machine runs', () =>
    firstFault(ledger.running, (machine) => {
      const report = reportOfEnd(machine);
      return report && `${nameOf(machine)} runs, and ${report}`;
    }),
  );

  function reportOfEnd({ bid, bidder, contract: { object, goneAt } }) {
    const { name, ownerReferences: [owner] = [] } = object.metadata;
    if (ledger.terminationOf(ledger.receipts.get(bid))) return 'its termination is published';
    // An abandoned contract says that its machine may run. Its owner may go, and so may it, once its time is up.
    // That is the time that the bidder has sold, which the requester may not have heard of.
    const sold = bidder.disk.get(Bid, bid.split('/').at(-1))?.status.expiresAt ?? object.status.expiresAt;
    const isExcused = isAbandoned(object) && goneAt >= Date.parse(sold);
    if (goneAt && !isExcused) return `the contract ${name} has gone`;
    if (isFinished(object)) return `the contract ${name} is ${object.status.phase}`;
    const kind = [Infra, EphemeralInfra].find((each) => each.kind === owner?.kind);
    if (!kind) return undefined;
    const infra = requester.disk.get(kind, owner.name);
    if (infra?.metadata.uid !== owner.uid)
      return !isAbandoned(object) && `the ${kind.kind} ${owner.name} has gone`;
    const entry = infra.status.contracts?.find(
      ({ receiptUri }) => receiptUri === ledger.receipts.get(bid).uri,
    );
    return ['Released', 'Failed', 'Staged'].includes(entry?.phase) && `its entry is ${entry.phase}`;
  }

  world.always('capacity is never oversold', () =>
    firstFault(bidders, ({ name, disk, hypervisor: { running } }) => {
      if (running.length === 0) return undefined;
      const { capacity, maxConcurrentGuests = Infinity } = disk.get(Bidder, name).spec;
      const sum = (part) => running.reduce((total, { spec }) => total + spec[part], 0);
      const isOver =
        running.length > maxConcurrentGuests ||
        sum('cpus') > capacity.cpus ||
        sum('memBytes') > bytesOf(capacity.mem) ||
        sum('diskBytes') > bytesOf(capacity.disk);
      return isOver && `${name} runs ${running.length} guests, with ${sum('cpus')} CPUs`;
    }),
  );
}

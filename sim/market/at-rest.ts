import { contractNameOf } from '../../src/infra/names.ts';
import { Bid } from '../../src/kinds/bid.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { ComputeVM } from '../../src/kinds/compute-vm.ts';
import { hasFailed, isFinished, wantsRelease } from '../../src/kinds/contract-phase.ts';
import { EphemeralInfra, Infra } from '../../src/kinds/infra.ts';
import { NamespaceVM } from '../../src/kinds/machine.ts';
import { NSID } from '../../src/market/nsid.ts';
import { firstFault, nameOf } from './ledger.ts';

/** What must come true once the faults have stopped. */
export function checkAtRest({ world, requester, bidders, ledger }) {
  const { disk } = requester;
  const runningAt = (bidder) => ledger.running.filter((machine) => machine.bidder === bidder);
  const living = () => disk.all(ComputeContract).filter((contract) => !isFinished(contract));

  world.atRest('every deletion finishes', () =>
    firstFault(
      [requester, ...bidders].flatMap((host) =>
        [...host.disk.rows.values()].flatMap((rows) => [...rows.values()]),
      ),
      ({ kind, metadata, status }) =>
        metadata.deletionTimestamp && `${kind}/${metadata.name} is still there: ${status?.message}`,
    ),
  );

  world.atRest(
    'every wish is met or explained',
    () =>
      firstFault(disk.all(ComputeContract), unmetContract) ??
      firstFault([...disk.all(Infra), ...disk.all(EphemeralInfra)], unmetInfra),
  );

  function unmetContract(contract) {
    const { metadata, spec, status } = contract;
    const [guest] = ledger.contracts.get(metadata.uid).guests;
    const state = `${metadata.name} is ${status.phase} (${status.reason}: ${status.message})`;
    if (isFinished(contract)) return !(status.reason && status.message) && state;
    if (wantsRelease(contract)) return `${state}, and was released`;
    if (status.reason === 'SecretMissing')
      return requester.secrets.has(`default/${spec.secretsRef.path}`) && state;
    if (status.phase !== 'Held') return state;
    if (!guest || guest.ended) return `${state}, and has no guest`;
    return spec.secretsRef && !guest.files && `${state}, and its guest has no secrets`;
  }

  function unmetInfra({ kind, metadata, spec, status }) {
    if (status.observedGeneration !== metadata.generation)
      return `${kind}/${metadata.name} has not been acted on`;
    const names = spec.contracts.map((entry) => contractNameOf(kind, metadata.name, entry.name));
    const stray = living().find(
      (each) =>
        each.metadata.ownerReferences?.[0].uid === metadata.uid && !names.includes(each.metadata.name),
    );
    if (stray) return `${stray.metadata.name} has outlived its entry`;
    return firstFault(spec.contracts.entries(), ([index, entry]) => {
      const child = disk.get(ComputeContract, names[index]);
      const { phase, reason, restart } = status.contracts[index];
      const state = `the ${entry.state} entry of ${names[index]} is ${phase}`;
      if (entry.state !== 'Requested')
        return child && !isFinished(child) && `${state}, and its contract lives`;
      // Its contract was deleted from outside, which gives the machine back for good. If that came before the
      // bidder's word, the entry goes on saying so.
      if (!child) return phase !== 'Released' && reason !== 'Abandoned' && state;
      if (child.status.phase === 'Held') return phase !== 'Deployed' && state;
      if (entry.restartPolicy === 'OnFailure' && hasFailed(child) && !wantsRelease(child))
        return !restart?.pending && `${state}, with no restart to come`;
      return reason !== child.status.reason && `${state}, and does not say why`;
    });
  }

  world.atRest('no machine is left over', () =>
    firstFault(ledger.running, (machine) => {
      const { metadata, status } = machine.contract.object;
      const isHeld = status.phase === 'Held' && status.contract.bid.uri === machine.bid;
      return !isHeld && `${nameOf(machine)} runs, and ${metadata.name} does not hold it`;
    }),
  );

  world.atRest('no reservation is left over', () =>
    firstFault(bidders, (bidder) => {
      const { length } = runningAt(bidder);
      const amounts = {
        reservations: bidder.process.bidder.capacity.used().guests,
        'Bids that hold capacity': bidder.disk
          .all(Bid)
          .filter(({ status }) => /Reserved|Won/.test(status.phase)).length,
        ComputeVMs: bidder.disk.all(ComputeVM).length,
        'backend objects': bidder.disk.all(NamespaceVM).length,
        'guests on disk': bidder.hypervisor.guests.size,
      };
      return firstFault(
        Object.entries(amounts),
        ([what, amount]) =>
          amount !== length && `${bidder.name} runs ${length} guests, and has ${amount} ${what}`,
      );
    }),
  );

  world.atRest('no token or secret is left over', () => {
    const places = (host, prefix) =>
      [...host.secrets.keys()].filter((place) => place.startsWith(`default/${prefix}`));
    const wanted = [
      ...living().flatMap(({ spec, status }) => [`default/${spec.secretsRef?.path}`, status.grant?.uri]),
      ...ledger.running.map(({ bid }) => `default/guests/${bid.split('/').at(-1)}/user-data`),
    ];
    const kept = [
      ...places(requester, 'rentals/'),
      ...bidders.flatMap((bidder) => places(bidder, 'guests/')),
      ...world.atmosphere.records(requester.did, NSID.rbac).map(({ uri }) => uri),
    ];
    return firstFault(kept, (each) => !wanted.includes(each) && `${each} is still there`);
  });

  world.atRest('one termination for each receipt', () =>
    firstFault(bidders, (bidder) => {
      const isOver = ({ value }) => !runningAt(bidder).some(({ bid }) => bid === value.bid.uri);
      const over = [...ledger.receipts.values()].filter(
        (receipt) => receipt.did === bidder.did && isOver(receipt),
      );
      const { length } = world.atmosphere.records(bidder.did, NSID.terminated);
      return (
        firstFault(over, (receipt) => !ledger.terminationOf(receipt) && `${receipt.uri} has none`) ??
        (length !== over.length && `${bidder.name} has ${length} for ${over.length} receipts`)
      );
    }),
  );
}

import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { formerNameOf } from '../../src/kinds/contract-phase.ts';
import { NamespaceVM } from '../../src/kinds/machine.ts';
import { NSID } from '../../src/market/nsid.ts';
import { eventUris } from '../../src/market/uris.ts';

/** What has really happened in a market, gathered as it happens, whatever its parties believe or have since deleted. */
export class Ledger {
  /** By uid: `{ object, goneAt, guests, secretsPath }`, with the last state of each contract and every guest started for it. */
  contracts = new Map();
  /** `{ guest, bidder, bid, contract }` for every guest that was started. `bid` is the URI of the bid. */
  machines = [];
  /** By the URI of its bid. */
  receipts = new Map();
  /** Texts that are secret, though they have no mark by which to know them. */
  secrets = [];
  #world;
  #byRequest = new Map();

  constructor({ world, requester, bidders }) {
    this.#world = world;
    requester.disk.listeners.push((change) => this.#noteContract(change, requester));
    world.atmosphere.listeners.push((record) => {
      if (record.collection === NSID.receipt) this.receipts.set(record.value.bid.uri, record);
    });
    for (const bidder of bidders) {
      const names = new Map();
      bidder.disk.listeners.push(({ object: { kind, metadata } }) => {
        if (kind === NamespaceVM.kind) names.set(metadata.uid, metadata.name);
      });
      bidder.hypervisor.onStart.push((guest) => this.#noteGuest(bidder, guest, names.get(guest.id)));
    }
  }

  get running() {
    return this.machines.filter(({ guest }) => !guest.ended);
  }

  /** The bidder's published word that the machine of this receipt is gone. */
  terminationOf(receipt) {
    receipt.termination ??= eventUris(receipt.did, receipt, { type: NSID.terminated }).payload;
    return this.#world.atmosphere.record(receipt.termination);
  }

  #noteContract({ before, object, removed }, requester) {
    if (object.kind !== ComputeContract.kind) return;
    const { metadata, status } = object;
    // An abandoned contract that is deleted goes on under another name, and from then on only that one counts.
    const former = formerNameOf(object) && this.#byRequest.get(status.contract?.rfpUri);
    const contract =
      former ||
      (this.contracts.get(metadata.uid) ?? { guests: [], secretsPath: object.spec.secretsRef?.path });
    this.contracts.set(metadata.uid, contract);
    if (!former && contract.object && contract.object.metadata.uid !== metadata.uid) return;
    Object.assign(contract, { object, goneAt: removed && requester.now() });
    if (status.contract) this.#byRequest.set(status.contract.rfpUri, contract);
    if (status.phase !== before?.status.phase)
      this.#world.count(`contract: ${status.phase}${status.finishedAt ? `, ${status.reason}` : ''}`);
  }

  #noteGuest(bidder, guest, name) {
    const bid = `at://${bidder.did}/${NSID.bid}/${name}`;
    const contract = this.#byRequest.get(this.#world.atmosphere.record(bid)?.value.rfp.uri);
    contract?.guests.push(guest);
    this.machines.push({ guest, bidder, bid, contract });
    this.#world.count('guest started');
  }
}

export function nameOf({ guest, bidder }) {
  return `guest ${guest.id.slice(0, 8)} of ${bidder.name}`;
}

/** The first thing that `faultOf` says of any of `items`. */
export function firstFault(items, faultOf) {
  for (const item of items) {
    const fault = faultOf(item);
    if (fault) return fault;
  }
}

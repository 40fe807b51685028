import type { StrongRef } from '../atproto/records.ts';
import { invalidRequest, XrpcError } from '../atproto/xrpc.ts';
import { timestamp } from '../host/clock.ts';
import { Bid } from '../kinds/bid.ts';
import { readEvent } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';
import { read } from '../market/read.ts';
import { authorOf, refOf, sameRef } from '../market/refs.ts';
import { rfpClosesAt } from '../market/rfp.ts';
import { retryOnConflict } from '../store/store.ts';
import { BID_FINALIZER } from './bid-controller.ts';
import { type BidderOptions, bidMetadata } from './context.ts';

/**
 * The one way in for a requester's records, however word of them came. Each is fetched, checked and written to
 * its Bid, for the controller to decide on. A repeat changes nothing. A refusal is an XrpcError.
 */
export class Intake {
  readonly #options: BidderOptions;
  readonly #write: { manager: string };
  readonly #isBidding: () => boolean;

  constructor(options: BidderOptions, manager: string, isBidding: () => boolean) {
    this.#options = options;
    this.#write = { manager };
    this.#isBidding = isBidding;
  }

  /** A request that was declined is judged anew only if it is asked `again`, which a stream's duplicate is not. */
  async rfp(rfp: StrongRef, { again = true } = {}): Promise<Bid> {
    const { party, runtime } = this.#options;
    const { store, clock } = runtime;
    if (!this.#isBidding()) throw new XrpcError(503, 'Suspended', 'this bidder is making no new bids');
    await party.gate.admit('requests', authorOf(rfp));
    if (clock.now() >= rfpClosesAt(await read(party, NSID.rfp, rfp)))
      throw new XrpcError(409, 'RFPClosed', 'bidding has closed');
    const metadata = bidMetadata(this.#options, rfp);
    const askedAt = timestamp(clock.now());
    return retryOnConflict(async () => {
      const known = await store.get(Bid, metadata);
      if (known)
        return again && known.status.phase === 'Declined'
          ? store.patch(Bid, metadata, { spec: { askedAt } }, this.#write)
          : known;
      const spec = { rfp, requesterDid: authorOf(rfp), askedAt };
      return store.create(Bid, { metadata: { ...metadata, finalizers: [BID_FINALIZER] }, spec }, this.#write);
    });
  }

  async accept(ref: StrongRef): Promise<Bid> {
    const { party, runtime } = this.#options;
    const { store } = runtime;
    await party.gate.admit('accepts', authorOf(ref));
    const { value } = await read(party, NSID.accept, ref);
    return retryOnConflict(async () => {
      const known = await store.get(Bid, bidMetadata(this.#options, value.rfp));
      if (known?.status.phase === 'Pending')
        throw new XrpcError(503, 'Unavailable', 'the bid is still being made');
      if (!known?.status.bid || !sameRef(known.status.bid, value.bid))
        throw invalidRequest('this is no open bid of ours');
      if (known.spec.requesterDid !== authorOf(ref))
        throw new XrpcError(403, 'Forbidden', 'only its author may accept bids on an RFP');
      if (known.spec.accept && sameRef(known.spec.accept, ref)) return known;
      if (known.spec.accept)
        throw new XrpcError(409, 'AlreadyAccepted', 'has had another accept for this bid');
      if (known.status.phase !== 'Offered') throw refusal(known.status);
      const { resourceVersion } = known.metadata;
      const patch = { metadata: { resourceVersion }, spec: { accept: ref } };
      return store.patch(Bid, known.metadata, patch, this.#write);
    });
  }

  async event(ref: StrongRef): Promise<void> {
    const { party, runtime } = this.#options;
    const { store, clock } = runtime;
    await party.gate.admit('events', authorOf(ref));
    const { value } = await read(party, NSID.event, ref);
    if (authorOf(value.receipt) !== party.did) throw invalidRequest('the receipt is not one of ours');
    const receipt = await read(party, NSID.receipt, value.receipt);
    if (authorOf(receipt.value.accept) !== authorOf(ref))
      throw new XrpcError(403, 'Forbidden', "only a contract's requester may send its events");
    const event = await readEvent(party, ref);
    if (event?.type !== NSID.delete) return;
    const bid = await store.get(Bid, bidMetadata(this.#options, receipt.value.rfp));
    if (!bid?.spec.accept || !sameRef(bid.spec.accept, receipt.value.accept))
      throw invalidRequest('the contract is not known here');
    if (bid.spec.release) return;
    const release = { requestedAt: timestamp(clock.now()), request: refOf(event.payload) };
    await store.patch(Bid, bid.metadata, { spec: { release } }, this.#write);
  }
}

/** Final: a Bid that is refused never gets a receipt, so the requester is free to go to another bidder. */
export function refusal({ reason = 'Refused', message = 'has refused' }: Bid['status']): XrpcError {
  return new XrpcError(409, reason, message);
}

import type { Hono } from 'hono';
import { parseAtUri, type StrongRef } from '../atproto/records.ts';
import { invalidRequest, xrpcApp, XrpcError } from '../atproto/xrpc.ts';
import type { Controller } from '../control/controller.ts';
import { SECOND, timestamp } from '../host/clock.ts';
import { Bid } from '../kinds/bid.ts';
import { PREPARING } from '../kinds/names.ts';
import { readEvent } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';
import { read } from '../market/read.ts';
import { authorOf, refOf, sameRef } from '../market/refs.ts';
import { rfpClosesAt } from '../market/rfp.ts';
import { serveProcedure } from '../market/serve.ts';
import { bidUris } from '../market/uris.ts';
import { retryOnConflict } from '../store/store.ts';
import { BID_FINALIZER } from './bid-controller.ts';
import { type BidderOptions, metadataFor } from './context.ts';

/** How long a call waits for the verdict. After that it is only "queued", which the protocol allows. */
const PATIENCE = 5 * SECOND;

/** Each call is checked and written to its Bid. The controller decides, and the caller is told what it decided. */
export function bidderRoutes(
  options: BidderOptions,
  controller: Controller<Bid>,
  isBidding: () => boolean,
): Hono {
  const { party, object, runtime } = options;
  const { store, clock } = runtime;
  const write = { manager: `${controller.manager}-calls` };
  const app = xrpcApp(runtime.log);

  const metadataOf = (rfp: StrongRef) => metadataFor(object, parseAtUri(bidUris(party.did, rfp).bid).rkey);

  /** The status, once the controller has seen this version of the Bid and moved it past `phases`. */
  async function verdict({ metadata }: Bid, ...phases: Bid['status']['phase'][]) {
    return controller.cache.until(() => {
      const status = controller.cache.get(metadata)?.status;
      return (
        (status?.observedGeneration ?? 0) >= metadata.generation &&
        status &&
        !phases.includes(status.phase) &&
        status
      );
    }, PATIENCE);
  }

  serveProcedure(app, options, NSID.submitRfp, async (rfp, requesterDid) => {
    if (!isBidding()) throw new XrpcError(503, 'Suspended', 'this bidder is making no new bids');
    if (clock.now() >= rfpClosesAt(await read(party, NSID.rfp, rfp)))
      throw new XrpcError(409, 'RFPClosed', 'bidding has closed');
    const metadata = metadataOf(rfp);
    const askedAt = timestamp(clock.now());
    const bid = await retryOnConflict(async () => {
      const known = await store.get(Bid, metadata);
      if (known)
        return known.status.phase === 'Declined'
          ? store.patch(Bid, metadata, { spec: { askedAt } }, write)
          : known;
      const spec = { rfp, requesterDid, askedAt };
      return store.create(Bid, { metadata: { ...metadata, finalizers: [BID_FINALIZER] }, spec }, write);
    });
    const { phase, reason, message = '', next } = (await verdict(bid, 'Pending')) ?? {};
    const kind = reason === 'Full' || reason === PREPARING ? 'capacity' : 'unservable';
    const declined = phase === 'Declined' ? { kind, reason: message, code: reason, next } : undefined;
    return { name: metadata.name, phase: 'Deciding', declined };
  });

  serveProcedure(app, options, NSID.submitAccept, async (ref, caller) => {
    const { value } = await read(party, NSID.accept, ref);
    const bid = await retryOnConflict(async () => {
      const known = await store.get(Bid, metadataOf(value.rfp));
      if (known?.status.phase === 'Pending')
        throw new XrpcError(503, 'Unavailable', 'the bid is still being made');
      if (!known?.status.bid || !sameRef(known.status.bid, value.bid))
        throw invalidRequest('this is no open bid of ours');
      if (known.spec.requesterDid !== caller)
        throw new XrpcError(403, 'Forbidden', 'only its author may accept bids on an RFP');
      if (known.spec.accept && sameRef(known.spec.accept, ref)) return known;
      if (known.spec.accept)
        throw new XrpcError(409, 'AlreadyAccepted', 'has had another accept for this bid');
      if (known.status.phase !== 'Offered') throw refusal(known.status);
      const { resourceVersion } = known.metadata;
      return store.patch(
        Bid,
        known.metadata,
        { metadata: { resourceVersion }, spec: { accept: ref } },
        write,
      );
    });
    const status =
      bid.status.finishedAt || bid.status.receipt ? bid.status : await verdict(bid, 'Offered', 'Reserved');
    if (status && !status.receipt) throw refusal(status);
    return { id: bid.metadata.name, ...status?.receipt };
  });

  serveProcedure(app, options, NSID.submitEvent, async (ref, caller) => {
    const { value } = await read(party, NSID.event, ref);
    if (authorOf(value.receipt) !== party.did) throw invalidRequest('the receipt is not one of ours');
    const receipt = await read(party, NSID.receipt, value.receipt);
    if (authorOf(receipt.value.accept) !== caller)
      throw new XrpcError(403, 'Forbidden', "only a contract's requester may send its events");
    const event = await readEvent(party, ref);
    if (event?.type !== NSID.delete) return;
    const bid = await store.get(Bid, metadataOf(receipt.value.rfp));
    if (!bid?.spec.accept || !sameRef(bid.spec.accept, receipt.value.accept))
      throw invalidRequest('the contract is not known here');
    if (bid.spec.release) return;
    const release = { requestedAt: timestamp(clock.now()), request: refOf(event.payload) };
    await store.patch(Bid, bid.metadata, { spec: { release } }, write);
  });

  return app;
}

/** Final: a Bid that is refused never gets a receipt, so the requester is free to go to another bidder. */
function refusal({ reason = 'Refused', message = 'has refused' }: Bid['status']): XrpcError {
  return new XrpcError(409, reason, message);
}

import type { Hono } from 'hono';
import { invalidRequest, xrpcApp, XrpcError } from '../atproto/xrpc.ts';
import type { Controller } from '../control/controller.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { NSID } from '../market/nsid.ts';
import { read } from '../market/read.ts';
import { authorOf, collectionOf } from '../market/refs.ts';
import { serveProcedure } from '../market/serve.ts';
import { receiptUri } from '../market/uris.ts';
import type { Bidding } from './bidding.ts';
import type { RequesterOptions } from './context.ts';

/** A bidder's call only wakes the contract, which then reads the records where the protocol puts them. */
export function requesterRoutes(
  options: RequesterOptions,
  controller: Controller<ComputeContract>,
  bidding: Bidding,
): Hono {
  const { party, runtime } = options;
  const withRfp = controller.cache.index(({ status }) => status.contract?.rfpUri);
  // By where the receipt will be, since an event can come before we have read it.
  const withReceipt = controller.cache.index(({ status: { contract } }) =>
    contract?.winner && contract.accept ? receiptUri(contract.winner.did, contract.accept) : undefined,
  );
  const heldFrom = controller.cache.index(({ status }) =>
    status.finishedAt ? undefined : status.contract?.winner?.did,
  );
  party.gate.isPartner = (did) => heldFrom(did).length > 0;
  const app = xrpcApp(runtime.log);

  serveProcedure(app, options, NSID.submitBid, async (ref, bidder) => {
    await party.gate.admit('bids', bidder);
    const { rfp } = (await read(party, NSID.bid, ref)).value;
    if (authorOf(rfp) !== party.did) throw invalidRequest('the bid answers no RFP of ours');
    for (const { metadata } of withRfp(rfp.uri)) bidding.roundOf(metadata.name)?.lookFor(bidder);
  });

  serveProcedure(app, options, NSID.submitEvent, async (ref, sender) => {
    await party.gate.admit('events', sender);
    const { receipt, payload } = (await read(party, NSID.event, ref)).value;
    if (collectionOf(payload) === NSID.delete) throw invalidRequest('a requester takes no vm.delete');
    if (authorOf(receipt) !== sender)
      throw new XrpcError(403, 'Forbidden', "only a contract's bidder may report on it");
    const [contract] = withReceipt(receipt.uri);
    if (!contract) throw invalidRequest('the contract is not known here');
    controller.wake(contract.metadata);
  });

  return app;
}

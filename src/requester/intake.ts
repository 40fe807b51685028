import type { StrongRef } from '../atproto/records.ts';
import type { Consumer } from '../atproto/streams/streams.ts';
import { invalidRequest, XrpcError } from '../atproto/xrpc.ts';
import type { Controller } from '../control/controller.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished } from '../kinds/contract-phase.ts';
import { NSID } from '../market/nsid.ts';
import { read } from '../market/read.ts';
import { authorOf, collectionOf } from '../market/refs.ts';
import { unlessRefused } from '../market/serve.ts';
import { bidUris, receiptUri } from '../market/uris.ts';
import type { Bidding } from './bidding.ts';
import type { RequesterOptions } from './context.ts';

/** A refusal is an XrpcError. */
export interface Intake extends Omit<Consumer, 'report'> {
  bid(ref: StrongRef): Promise<void>;
  event(ref: StrongRef): Promise<void>;
}

/** Word of a bidder's record, by a call or a stream, only wakes the contract, which reads where the protocol says. */
export function requesterIntake(
  { party }: RequesterOptions,
  controller: Controller<ComputeContract>,
  bidding: Bidding,
): Intake {
  const { cache } = controller;
  const withRfp = cache.index(({ status }) => status.contract?.rfpUri);
  // By where the receipt will be, since an event can come before we have read it.
  const withReceipt = cache.index(({ status: { contract } }) =>
    contract?.winner && contract.accept ? receiptUri(contract.winner.did, contract.accept) : undefined,
  );
  const live = cache.index((contract) => (isFinished(contract) ? undefined : true));
  const wonBy = cache.index((each) => (isFinished(each) ? undefined : each.status.contract?.winner?.did));
  const requests = cache.index(
    (each) => !isFinished(each) && each.status.contract?.phase === 'rfp_submitted',
  );
  const wake = (contracts: ComputeContract[]) =>
    contracts.forEach(({ metadata }) => controller.wake(metadata));

  party.gate.isPartner = (did) => wonBy(did).length > 0;

  async function bid(ref: StrongRef): Promise<void> {
    await party.gate.admit('bids', authorOf(ref));
    const { rfp } = (await read(party, NSID.bid, ref)).value;
    if (authorOf(rfp) !== party.did) throw invalidRequest('the bid answers no RFP of ours');
    for (const { metadata } of withRfp(rfp.uri)) bidding.roundOf(metadata.name)?.lookFor(authorOf(ref));
  }

  async function event(ref: StrongRef): Promise<void> {
    await party.gate.admit('events', authorOf(ref));
    const { receipt, payload } = (await read(party, NSID.event, ref)).value;
    if (collectionOf(payload) === NSID.delete) throw invalidRequest('a requester takes no vm.delete');
    if (authorOf(receipt) !== authorOf(ref))
      throw new XrpcError(403, 'Forbidden', "only a contract's bidder may report on it");
    const contracts = withReceipt(receipt.uri);
    if (contracts.length === 0) throw invalidRequest('the contract is not known here');
    wake(contracts);
  }

  const streamed: Record<string, Pick<Consumer, 'wants' | 'take'>> = {
    [NSID.bid]: {
      wants: (hint) =>
        requests(true).some(
          ({ status: { contract } }) =>
            contract?.rfp && bidUris(authorOf(hint), contract.rfp).bid === hint.uri,
        ),
      take: bid,
    },
    [NSID.receipt]: {
      wants: ({ uri }) => withReceipt(uri).length > 0,
      take: async ({ uri }) => wake(withReceipt(uri)),
    },
    [NSID.event]: { wants: (hint) => wonBy(authorOf(hint)).length > 0, take: event },
  };

  return {
    bid,
    event,
    collections: Object.keys(streamed),
    wants: (hint) => streamed[collectionOf(hint)]?.wants(hint) ?? false,
    take: async (hint) => streamed[collectionOf(hint)]?.take(hint).catch(unlessRefused),
    trusts: (did) => party.gate.acquaintances.isVouchedFor(did),
    catchUp: () => wake(live(true)),
  };
}

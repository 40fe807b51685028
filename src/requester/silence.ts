import { SECOND } from '../host/clock.ts';
import { NSID } from '../market/nsid.ts';
import type { Party } from '../market/party.ts';
import { evaluate, type Policy } from '../market/policies.ts';
import { howToVouch } from '../market/vouch.ts';
import type { Reply } from './choose.ts';

// No record expresses a refusal. These are the reasons that a requester works out for a bidder that it cannot call.

/** A contract's unless it names another. No record tells a bidder's policy, so it is our guess at that too. */
export const DEFAULT_POLICY: Policy = { name: 'tangled-vouch' };

/** How long a bidder that seems not to trust us has to bid all the same, as one with the policy `open` does. */
export const BENEFIT_OF_DOUBT = 5 * SECOND;

export const TAKES_ONLY_CALLS: Reply = {
  verdict: 'declined',
  reason: 'NoCommonDelivery',
  message: 'follows no stream, and your Requester makes no calls',
  next: 'Set spec.delivery to "both", on your Requester or on its Bidder.',
};

export const NO_BID_BY_STREAM: Reply = {
  verdict: 'offline',
  reason: 'NoBid',
  message:
    'made no bid, and by streams cannot say why: it may be full, be preparing a backend, or follow no relay that carries your repo',
  next: 'Try again. To see your streams: tender status. Its operator sees its verdict with: tender get bids',
};

/** What the bidder would say if it could, supposing that it has the default policy. */
export async function presumedDistrust(party: Party, bidder: string): Promise<Reply | undefined> {
  const deal = { ours: bidder, theirs: party.did, terms: NSID.freeTerms, cpus: 1 };
  const verdict = await evaluate(party, [DEFAULT_POLICY], deal);
  if (verdict.allowed || !verdict.missingVouches) return undefined;
  return {
    verdict: 'declined',
    reason: 'Untrusted',
    message: `made no bid, and has not vouched for ${party.did}`,
    next: howToVouch(verdict.missingVouches, party.did),
  };
}

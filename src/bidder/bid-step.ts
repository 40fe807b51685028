import { MINUTE, SECOND } from '../host/clock.ts';
import type { Bid } from '../kinds/bid.ts';

/** A request that cannot be judged for this long, as when its author's repo is down, is dropped. */
const JUDGING_TIME = 10 * MINUTE;
/** Short of a requester's usual wait for bids, so that it still hears why there is none. */
const TRUST_PATIENCE = 20 * SECOND;

export type BidStep = 'judge' | 'await' | 'lapse' | 'reserve' | 'fulfil' | 'tend' | 'retire';

export function holdsCapacity({ status }: Bid): boolean {
  return status.phase === 'Reserved' || status.phase === 'Won';
}

export function nextBidStep({ metadata, spec, status }: Bid, now: number): BidStep {
  // A receipt may be out, so these two go on to a termination even when the Bid is deleted.
  if (status.phase === 'Reserved') return 'fulfil';
  if (status.phase === 'Won') return 'tend';
  if (metadata.deletionTimestamp) return 'retire';

  const askedAgain = status.phase === 'Declined' && status.observedGeneration !== metadata.generation;
  if (status.phase === 'Pending' || askedAgain)
    return now < Date.parse(spec.askedAt) + JUDGING_TIME ? 'judge' : 'lapse';
  if (status.phase !== 'Offered') return 'retire';
  if (now >= Date.parse(status.openUntil ?? '')) return 'lapse';
  return spec.accept ? 'reserve' : 'await';
}

/** How long until a request whose trust could not be checked is judged again. Undefined: decline it. */
export function nextTrustCheck({ spec, status }: Bid, now: number): number | undefined {
  const waited = now - Date.parse(spec.askedAt);
  // A requester that asks again has come for the reason.
  if (status.reason === 'TrustUnknown' || waited >= TRUST_PATIENCE) return undefined;
  return Math.min(Math.max(waited, SECOND / 2), TRUST_PATIENCE - waited);
}

import { MINUTE } from '../host/clock.ts';
import type { Bid } from '../kinds/bid.ts';

/** A request that cannot be judged for this long, as when its author's repo is down, is dropped. */
const JUDGING_TIME = 10 * MINUTE;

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

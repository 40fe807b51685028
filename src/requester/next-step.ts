import { MINUTE } from '../host/clock.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished, wantsRelease } from '../kinds/contract-phase.ts';

/** Bidders take no request older than ten minutes. */
export const REQUEST_LIFE = 9 * MINUTE;

export type Step =
  | 'begin'
  | 'request'
  | 'choose'
  | 'accept'
  | 'awaitReceipt'
  | 'watch'
  | 'letGo'
  | 'release'
  | 'cancel'
  | 'retire';

/** What to do next, from what is stored alone, so that a restart carries on from any point. */
export function nextStep(contract: ComputeContract, now: number): Step {
  if (isFinished(contract)) return 'retire';
  const { contract: progress, release } = contract.status;
  const ending = release !== undefined || wantsRelease(contract);
  switch (progress?.phase) {
    case undefined:
      return ending ? 'cancel' : 'begin';
    case 'requested':
    case 'rfp_submitted':
      if (ending) return 'cancel';
      if (now > Date.parse(progress.timestamps.requested ?? '') + REQUEST_LIFE) return 'begin';
      return progress.phase === 'requested' ? 'request' : 'choose';
    // From here on an accept may be out. The only way back is through the bidder's refusal or its termination.
    case 'winner_selected':
      return ending && !release ? 'letGo' : 'accept';
    case 'accepted':
      return ending && !release ? 'letGo' : 'awaitReceipt';
    default:
      if (!ending) return 'watch';
      return release ? 'release' : 'letGo';
  }
}

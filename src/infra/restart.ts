import { backoff, MINUTE, SECOND, timestamp } from '../host/clock.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { hasFailed, wantsRelease } from '../kinds/contract-phase.ts';
import type { Restart } from '../kinds/infra.ts';

const FIRST_WAIT = 2 * SECOND;
const LONGEST_WAIT = 5 * MINUTE;
/** A machine that ran for this long wipes out the failures before it. */
const STABLE_RUN = 10 * MINUTE;

/** The restart that a contract calls for, if any. Asking again about the same contract changes nothing. */
export function restartAfter(
  child: ComputeContract,
  earlier: Restart | undefined,
  now: number,
): Required<Restart> | undefined {
  const { metadata, status } = child;
  if (earlier?.pending?.replaces === metadata.uid) return { ...earlier, pending: earlier.pending };
  if (wantsRelease(child) || !(hasFailed(child) || status.dark?.givenUpAt)) return undefined;

  const { winner, timestamps } = status.contract ?? {};
  const ran =
    Date.parse(status.finishedAt ?? status.dark?.since ?? '') - Date.parse(timestamps?.network ?? '');
  const { failures = 0, avoid = [] } = ran >= STABLE_RUN ? {} : { ...earlier };
  const after = (wait: number) => ({ at: timestamp(now + wait), replaces: metadata.uid });
  // Nobody else would have it, which is no new failure: those that were avoided are asked at once.
  if (!winner && avoid.length > 0) return { failures, avoid: [], pending: after(0) };
  return {
    failures: failures + 1,
    avoid: winner ? [...avoid, winner.did] : [],
    pending: after(backoff(failures, FIRST_WAIT, LONGEST_WAIT)),
  };
}

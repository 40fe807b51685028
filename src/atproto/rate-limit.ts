import { HOUR, SECOND } from '../host/clock.ts';
import type { HttpReply } from '../net/http.ts';

/** Most urgent first. */
export const PRIORITIES = ['release', 'ordinary', 'heartbeat'] as const;
export type Priority = (typeof PRIORITIES)[number];

/** What a server last said of its limit. Times are by our clock. */
export interface Allowance {
  limit: number;
  remaining: number;
  resetAt: number;
}

/** For a 429 that does not say how long. */
const UNSTATED_WAIT = 30 * SECOND;
/** The longest window that a PDS is known to have. */
const LONGEST_WAIT = 24 * HOUR;
/** A hundred releases, at the six points that Bluesky's PDS charges for one. */
const LARGEST_RESERVE = 600;
/** A `ratelimit-reset` above this is a time, as Bluesky sends it. Below, it is a delay, as in the IETF's draft. */
const EPOCH_SECONDS = 1e9;

/** Undefined if the reply says nothing of a limit. */
export function allowanceOf({ status, headers }: HttpReply, now: number): Allowance | undefined {
  const numberIn = (name: string) =>
    Number.parseFloat(/^\d+(\.\d+)?(?=$|[,;])/.exec(`${headers[name]}`)?.[0] ?? '');
  // Its times are measured against its own clock, which ours may not agree with.
  const theirNow = Date.parse(headers.date ?? '') || now;
  const reset = numberIn('ratelimit-reset');
  const untilReset = reset > EPOCH_SECONDS ? reset * SECOND - theirNow : reset * SECOND;
  const after = (wait: number) => now + Math.min(LONGEST_WAIT, Math.max(SECOND, wait));
  const limit = numberIn('ratelimit-limit') || 0;

  const untilRetry = [
    numberIn('retry-after') * SECOND,
    headers['retry-after']?.endsWith('GMT') ? Date.parse(headers['retry-after']) - theirNow : Number.NaN,
  ].find(Number.isFinite);
  if (status === 429 || (status === 503 && untilRetry !== undefined)) {
    const wait = untilRetry ?? (Number.isFinite(untilReset) ? untilReset : UNSTATED_WAIT);
    return { limit, remaining: 0, resetAt: after(wait) };
  }
  const remaining = numberIn('ratelimit-remaining');
  return Number.isFinite(remaining + untilReset)
    ? { limit, remaining, resetAt: after(untilReset) }
    : undefined;
}

/** The stricter of two, since replies overtake each other. */
export function merged(known: Allowance | undefined, heard: Allowance, now: number): Allowance {
  if (!known || known.resetAt <= now) return heard;
  if (known.remaining === heard.remaining) return known.resetAt > heard.resetAt ? known : heard;
  return known.remaining < heard.remaining ? known : heard;
}

/** How long a call must wait. The last tenth of a limit is kept for releases, and heartbeats leave another. */
export function waitFor(priority: Priority, allowance: Allowance | undefined, now: number): number {
  if (!allowance) return 0;
  const reserve = Math.min(LARGEST_RESERVE, allowance.limit / 10) * PRIORITIES.indexOf(priority);
  return allowance.remaining > reserve ? 0 : Math.max(0, allowance.resetAt - now);
}

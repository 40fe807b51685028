// What the command, the console and both sides know of leases. It loads no zod.
import { SECOND, timestamp } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import type { ComputeContract } from './compute-contract.ts';
import { formatSeconds } from './quantity.ts';

export const USUAL_GRACE_SECONDS = 600;
export const LEAST_GRACE_SECONDS = 10;
/** Where each renewal is a write to a PDS, which rations them. */
export const LEAST_GRACE_BY_RECORD_SECONDS = 180;

/** The most that a field of seconds holds. */
export const LONGEST_SECONDS = 3650 * 86_400;

/** How long a bidder that has been away leaves an expired rolling lease to be renewed, and a requester waits for that. */
export const REPRIEVE = 300 * SECOND;

type Status = ComputeContract['status'];

/** When the machine ends as things stand: at its expiry, or with its short lease while that cannot be renewed. */
export function endOf({ expiresAt, finishedAt, lease, contract }: Status): string | undefined {
  if (finishedAt || !expiresAt) return undefined;
  const renewedAt = lease?.renewedAt ?? contract?.timestamps.receipt;
  if (!lease?.failure || !lease.graceSeconds || !renewedAt) return expiresAt;
  return timestamp(Math.min(Date.parse(expiresAt), Date.parse(renewedAt) + lease.graceSeconds * SECOND));
}

/** For a machine that is held: when it ends, and what may move that. */
export function describeLease({ spec, status }: ComputeContract): string | undefined {
  const { phase, expiresAt, lease, extension } = status;
  if (phase !== 'Held' || !expiresAt) return undefined;
  if (!lease) return `at ${expiresAt}, which is fixed: this rental has no renewable lease`;
  return [
    `at ${expiresAt}`,
    spec.renew && !extension?.refusal && ', which is moved on for as long as it is wanted',
    lease.graceSeconds && `, or ${formatSeconds(lease.graceSeconds)} after the last renewal`,
    extension?.refusal && `. The last extension was refused: ${extension.refusal.message}`,
  ]
    .filter(Boolean)
    .join('');
}

/** The `spec.extendTo` for a machine that is to last `ttlSeconds` from now. Throws if that is no extension. */
export function extensionTo({ metadata, status }: ComputeContract, ttlSeconds: number, now: number): string {
  if (!(ttlSeconds > 0 && ttlSeconds <= LONGEST_SECONDS))
    throw new TenderError('Invalid', `${ttlSeconds} seconds is no lifetime`, {
      next: 'Give a time of up to ten years.',
    });
  const until = now + ttlSeconds * SECOND;
  if (until > Date.parse(status.expiresAt ?? '')) return timestamp(until);
  throw new TenderError('Invalid', `"${metadata.name}" already lasts until ${status.expiresAt}`, {
    next: 'The time counts from now, so give a longer one. To end a machine sooner, release it.',
  });
}

import { conditionsFor, shorten } from '../control/conditions.ts';
import { timestamp } from '../host/clock.ts';
import type { ComputeContract, Progress } from '../kinds/compute-contract.ts';
import type { Explanation } from '../kinds/fields.ts';

// How a contract's status changes. All of it is pure.

export type Status = ComputeContract['status'];

export function explained(status: Status, { reason, message, next }: Explanation): Status {
  return { ...status, reason, message: shorten(message), next };
}

/** Records that a step of the protocol is done, and what the contract waits for now. */
export function advanced(
  status: Status,
  step: Progress['phase'],
  facts: Partial<Progress>,
  now: number,
  waiting: Explanation,
): Status {
  const progress = status.contract as Progress;
  const timestamps = { ...progress.timestamps, [step]: timestamp(now) };
  return explained({ ...status, contract: { ...progress, ...facts, phase: step, timestamps } }, waiting);
}

/** Begins to give back whatever may be running. With a `failure`, the contract will end as Failed. */
export function releasing(status: Status, now: number, failure?: Explanation): Status {
  const release = status.release ?? { requestedAt: timestamp(now) };
  const waiting = { reason: 'Releasing', message: 'giving the machine back' };
  return explained({ ...status, phase: 'Releasing', release, failure: failure ?? status.failure }, waiting);
}

/** Only for when it is certain that no machine runs. */
export function finished(status: Status, now: number, outcome: Explanation): Status {
  const phase = status.failure ? 'Failed' : 'Released';
  return explained({ ...status, phase, finishedAt: timestamp(now) }, status.failure ?? outcome);
}

export function failed(status: Status, now: number, failure: Explanation): Status {
  return finished(
    { ...status, failure: status.failure ?? { ...failure, message: shorten(failure.message) } },
    now,
    failure,
  );
}

const ENDINGS = new Map<string, Explanation>([
  ['expired', { reason: 'Expired', message: 'its time ran out', next: 'Ask for longer with --ttl.' }],
  [
    'lease_lapsed',
    {
      reason: 'LeaseLapsed',
      message: 'the bidder heard no renewal within the grace',
      next: 'To outlast a longer sleep or outage, give a longer --grace, or use --hold.',
    },
  ],
  ['guest_poweroff', { reason: 'GuestPoweroff', message: 'the guest shut itself down' }],
  [
    'oom',
    { reason: 'OutOfMemory', message: 'the guest ran out of memory', next: 'Ask for more with --mem.' },
  ],
  ['vmm_exited', { reason: 'GuestLost', message: 'the process that ran the guest ended, or never started' }],
  ['host_reboot', { reason: 'HostRebooted', message: "the bidder's host was restarted" }],
  [
    'deleted_on_request',
    {
      reason: 'EndedByBidder',
      message: "the bidder's operator ended it",
      next: 'Rent again. To avoid that bidder, name it with --deny.',
    },
  ],
]);

/** The bidder has signed that the machine is gone. If that comes before it was ever of use, the rental failed. */
export function terminated(
  status: Status,
  termination: NonNullable<Progress['termination']>,
  now: number,
  name: string,
): Status {
  const asked = status.release && termination.reason === 'deleted_on_request';
  const outcome = asked
    ? { reason: 'Released', message: 'it was released' }
    : (ENDINGS.get(termination.reason) ?? {
        reason: 'GuestLost',
        message: `the bidder reports "${termination.reason}"`,
      });
  const ended = advanced(status, 'released', { termination }, now, outcome);
  if (status.phase !== 'Requesting') return finished(ended, now, outcome);
  const { reason, message, next = `See more with: tender why contract/${name}` } = outcome;
  return failed(ended, now, { reason, message: `the machine ended before it was ready: ${message}`, next });
}

export function withConditions(status: Status, now: number): Status {
  const { phase, reason = phase, message, next, finishedAt, contract, dark } = status;
  const text = [message, next].filter(Boolean).join('. ');
  const observed = [
    { type: 'Progressing', holds: phase !== 'Held' && !finishedAt, reason, message: text },
    { type: 'Held', holds: phase === 'Held', reason: phase },
    { type: 'Terminated', holds: contract?.termination !== undefined, reason: phase },
    ...(dark ? [{ type: 'BidderDark', holds: true, reason, message: text }] : []),
  ];
  return { ...status, conditions: conditionsFor(observed, status.conditions, now) };
}

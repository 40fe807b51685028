import { SECOND } from '../host/clock.ts';
import type { ComputeContract, Progress } from '../kinds/compute-contract.ts';
import type { RequesterOptions } from './context.ts';
import type { Status } from './transitions.ts';

/** What a step found: the status to store, and how long to wait before the next. Default: not at all. */
export interface Outcome {
  status: Status;
  after?: number;
}

/** The fields of a contract's progress that its stored step guarantees. */
export function known<K extends keyof Progress>(
  { status }: ComputeContract,
  ...fields: K[]
): Progress & Required<Pick<Progress, K>> {
  const missing = fields.find((field) => status.contract?.[field] === undefined);
  if (!status.contract || missing)
    throw new Error(`the contract's status has lost its ${missing ?? 'progress'}`);
  return status.contract as Progress & Required<Pick<Progress, K>>;
}

/** A backoff that needs no counter, and so survives a restart: the longer the wait so far, the rarer the tries. */
export function patience(status: Status, now: number): number {
  const { contract, release } = status;
  const times = [release?.requestedAt, contract?.timestamps[contract.phase]].map((time) =>
    time ? Date.parse(time) : 0,
  );
  return Math.min(30 * SECOND, Math.max(SECOND / 2, (now - Math.max(...times)) / 4));
}

/** When a wait that began at `time` counts from. An outage of our own vault stops its clock, and then starts it anew. */
export function waitingSince({ secrets }: RequesterOptions, time = ''): number {
  return Math.max(Date.parse(time), secrets.health.steadySince);
}

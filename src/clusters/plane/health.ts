import { MINUTE, SECOND } from '../../host/clock.ts';
import type { Explanation } from '../../kinds/fields.ts';

const START_TIMEOUT = 3 * MINUTE;
/** A busy host makes a check fail now and then. */
const PATIENCE = 15 * SECOND;
/** One or two can be bad luck, such as a port that was busy for a moment. */
const EXITS_TO_FAIL = 3;

export type Health = Explanation & { phase: 'Initializing' | 'Ready' | 'Unavailable' | 'Draining' };

export interface Symptoms {
  /** What keeps it from being ready now, if anything does. */
  waitingFor: string | undefined;
  /** Since it was last ready, or else since it was started. */
  waitedMs: number;
  wasReady: boolean;
  /** Of the programs that have exited since it was last ready, the one that has done so most often. */
  exit: { count: number; why: Explanation } | undefined;
}

const READY: Health = {
  phase: 'Ready',
  reason: 'ProcessGroupServing',
  message: 'the control plane is serving',
};

export const STARTING: Health = { phase: 'Initializing', reason: 'Initializing', message: 'starting' };

export const STOPPED: Health = {
  phase: 'Unavailable',
  reason: 'Stopped',
  message: 'it is stopped, and its data is kept',
};

export function healthOf({ waitingFor, waitedMs, wasReady, exit }: Symptoms): Health {
  if (!waitingFor) return READY;
  if (exit && (wasReady || exit.count >= EXITS_TO_FAIL)) return { phase: 'Unavailable', ...exit.why };
  if (waitedMs < (wasReady ? PATIENCE : START_TIMEOUT))
    return wasReady ? READY : { ...STARTING, message: waitingFor };
  return { phase: 'Unavailable', reason: wasReady ? 'Unresponsive' : 'InitTimeout', message: waitingFor };
}

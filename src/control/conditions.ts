import { timestamp } from '../host/clock.ts';
import type { Condition } from '../kinds/fields.ts';

const KEPT = 2000;

/** Keeps both ends of a long message, since the cause tends to be at one of them. */
export function shorten(message: string): string {
  const bytes = Buffer.from(message);
  if (bytes.length <= 2 * KEPT) return message;
  return `${bytes.subarray(0, KEPT).toString()} [...] ${bytes.subarray(-KEPT).toString()}`;
}

export interface Observation {
  type: string;
  holds: boolean;
  reason: string;
  message?: string;
}

/** Conditions for what is observed now. One whose status has not changed keeps its transition time. */
export function conditionsFor(
  observed: Observation[],
  previous: Condition[] | undefined,
  now: number,
): Condition[] {
  return observed.map(({ type, holds, reason, message = '' }) => {
    const status = holds ? 'True' : 'False';
    const same = previous?.find((condition) => condition.type === type && condition.status === status);
    const lastTransitionTime = same?.lastTransitionTime ?? timestamp(now);
    return { type, status, reason, message: shorten(message), lastTransitionTime };
  });
}

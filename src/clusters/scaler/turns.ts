import { isWork } from '../kubernetes.ts';
import { whyProtected } from '../protection.ts';
import type { Outcome } from './outcome.ts';
import type { Site } from './survey.ts';
import type { Observed } from './types.ts';

/** A drain that has taken this long is stuck, and no longer makes others wait. */
const STUCK_MS = 5 * 60_000;
/** The longest that a drain waits for the pods of the one before it to start. */
const STARTUP_MS = 2 * 60_000;

/** The disruption budget: whether one more drain may begin beside those that the decision already has. */
export function hasTurn(observed: Observed, sites: Site[], outcome: Outcome): boolean {
  const { now, pods, maxDraining = 1 } = observed;
  const { drain, waiting } = outcome.decision;
  const names = new Set(drain.map(({ name }) => name));
  const active = sites.filter(
    ({ name, work, drainingSince = now }) =>
      names.has(name) && !work.every(whyProtected) && !outcome.hasCome(drainingSince + STUCK_MS),
  );
  if (active.length >= maxDraining) return false;

  const hopeless = new Set(waiting.filter((each) => each.hopeless).map(({ pod }) => pod));
  const youngest = pods
    .filter((pod) => (pod.status?.phase ?? 'Pending') === 'Pending' && isWork(pod) && !hopeless.has(pod))
    .reduce((latest, { metadata }) => Math.max(latest, Date.parse(metadata.creationTimestamp)), -Infinity);
  return outcome.hasCome(youngest + STARTUP_MS);
}

import type { Outcome } from './outcome.ts';
import { type Placement, PATIENCE_MS } from './packing.ts';
import type { Plan } from './plan.ts';
import { isLimit } from './reasons.ts';
import { largestFirst } from './sizes.ts';
import { compare, UNNAMED } from './survey.ts';
import type { Observed } from './types.ts';

/**
 * Releases each idle node whose hold is over, unless `minNodes` keeps it.
 * `without` is the plan as it would be once the named nodes had gone.
 */
export function releaseIdle(
  observed: Observed,
  plan: Plan,
  without: (names: string[]) => Plan,
  outcome: Outcome,
): void {
  const { now, idleHoldMs, minNodes = 0, nodes } = observed;
  const { idle, release } = outcome.decision;
  const minimum = new Set(plan.placements.toSorted(keepingOrder).slice(0, minNodes));
  const kept: string[] = [];
  for (const placement of plan.placements.filter(isIdle)) {
    const { name, idleSince = now } = placement.site;
    if (name === UNNAMED) continue;
    idle.push(name);
    for (const { unschedulableSince = now } of placement.pods)
      outcome.hasCome(Math.max(idleSince, unschedulableSince) + PATIENCE_MS);
    if (placement.pods.length === 0 && outcome.hasCome(idleSince + idleHoldMs))
      (minimum.has(placement) ? kept : release).push(name);
  }

  // At a limit, a node that is kept for the minimum gives way to one that a pod can use.
  const blockedIn = ({ unplaced }: Plan) => [...unplaced.values()].filter(isLimit).length;
  const isChanging = release.length > 0 || nodes.some(({ state }) => state === 'Leaving');
  if (kept.length === 0 || isChanging || blockedIn(plan) === 0) return;
  release.push(
    ...([kept.slice(0, 1), kept].find((names) => blockedIn(without(names)) < blockedIn(plan)) ?? []),
  );
}

/** The clock also runs while a ready node waits only for pods that the scheduler has turned down. */
export function isIdle({ site, pods }: Placement): boolean {
  return !site.busy && pods.every(({ unschedulableSince }) => site.ready && unschedulableSince !== undefined);
}

/** Ready nodes make up the minimum: those in use, and then the smallest. */
function keepingOrder(a: Placement, b: Placement): number {
  return (
    Number(b.site.ready) - Number(a.site.ready) ||
    Number(isIdle(a)) - Number(isIdle(b)) ||
    largestFirst(b.site.size, a.site.size) ||
    compare(a.site.name, b.site.name)
  );
}

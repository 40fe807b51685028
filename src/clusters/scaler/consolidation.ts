// Emptying nodes whose pods fit on the others.
import { keyText } from '../../kinds/kind.ts';
import type { Pod, PodDisruptionBudget } from '../kubernetes.ts';
import { budgetsOf, whyProtected } from '../protection.ts';
import { NOTHING, plus, shareOf } from './amounts.ts';
import { type Bin, filterFor } from './bin.ts';
import type { Demand } from './demand.ts';
import type { Outcome } from './outcome.ts';
import type { Placement } from './packing.ts';
import { type Plan, strandedBy } from './plan.ts';
import { notice } from './reasons.ts';
import { roomOf } from './sizes.ts';
import { compare, type Site, UNNAMED } from './survey.ts';
import type { Observed } from './types.ts';

/** A node that is needed this soon after a drain shows that the drain was a mistake. */
const REGRET_MS = 10 * 60_000;
/** How long nothing is consolidated after such a mistake, and a node is left alone after its drain failed. */
const PAUSE_MS = 60 * 60_000;
/** Each costs a trial of all its pods on all nodes. */
const MOST_TIMED = 20;

export function mayEmpty({ consolidation }: Observed, { drainFailedAt = -Infinity }: Site, outcome: Outcome) {
  return consolidation !== undefined && outcome.hasCome(drainFailedAt + PAUSE_MS);
}

/** Whether a node that is being emptied turns out to be needed. `plan` does without it. */
export function isNeededAgain({ minNodes = 0 }: Observed, site: Site, plan: Plan): boolean {
  const bin = site.newBin();
  const staying = plan.placements.filter(({ site: { name } }) => name !== UNNAMED);
  return (
    staying.length < minNodes ||
    strandedBy(plan).some((each) => (each.from ? each.from === site.name : !each.flaw && bin.takes(each)))
  );
}

/** Until when nothing is consolidated. `wantsNode` is whether pods need a node that the cluster did without. */
export function pauseOf({ now, consolidatedAt = -Infinity, pausedUntil = 0 }: Observed, wantsNode: boolean) {
  if (wantsNode && now < consolidatedAt + REGRET_MS) return now + PAUSE_MS;
  return pausedUntil > now ? pausedUntil : undefined;
}

/** Times the nodes that the cluster could do without, and drains those that have long been so. */
export function consolidate(observed: Observed, plan: Plan, hasTurn: () => boolean, outcome: Outcome): void {
  const { now, consolidation, minNodes = 0, budgets = [], maxDraining = 1 } = observed;
  if (!consolidation) return;
  const { underused, drain, notices, pausedUntil = 0 } = outcome.decision;
  // An idle node is about to go, so it is no place for pods.
  const inUse = plan.placements.filter(({ site }) => site.ready && site.busy && site.state === 'Joined');
  const targets = new Set(inUse.filter(({ site }) => !site.cordoned).map(({ bin }) => bin));
  const arrivals = new Map([...targets].map((bin): [Bin, Demand[]] => [bin, []]));
  const domains = plan.placements.map(({ bin }) => bin);
  const candidates = inUse
    .filter(({ site, pods }) => !site.cordoned && pods.length === 0 && site.movers.length > 0)
    .map((placement) => ({
      ...placement,
      use: useOf(placement),
      since: placement.site.underusedSince ?? now,
    }))
    .filter(({ use }) => use < consolidation.below)
    .toSorted((a, b) => a.since - b.since || a.use - b.use || compare(a.site.name, b.site.name));

  for (const { site, bin, since } of candidates) {
    const spare = inUse.length - underused.length - Math.max(1, minNodes);
    if (spare <= 0 || underused.length >= Math.max(MOST_TIMED, maxDraining)) return;
    const [kept] = site.work.flatMap((pod) => {
      const cause = whyPinned(pod, budgets);
      return cause ? `pod ${keyText(pod.metadata)} ${cause}` : [];
    });
    if (kept) notices.push(notice.kept(site.name, kept));
    if (kept || !mayEmpty(observed, site, outcome)) continue;

    // A cordoned node still counts when pods are spread.
    const emptied = domains.with(domains.indexOf(bin), site.newBin([]));
    const others = [...targets].filter((each) => each !== bin);
    const moves = tryMoving([...site.movers, ...(arrivals.get(bin) ?? [])], others, emptied);
    if (!moves) continue;
    for (const [demand, target] of moves) arrivals.get(target)?.push(demand);
    targets.delete(bin);
    domains.splice(0, Infinity, ...emptied);
    underused.push(site.name);
    if (outcome.hasCome(Math.max(since + consolidation.afterMs, pausedUntil)) && hasTurn())
      drain.push({ name: site.name, reason: 'Underused' });
  }
}

function useOf({ site }: Placement): number {
  return shareOf(
    site.movers.reduce((sum, { requests }) => plus(sum, requests), NOTHING),
    roomOf(site.size),
  );
}

/** Why a pod is not moved to save a node, as words that follow its name. */
function whyPinned(pod: Pod, budgets: readonly PodDisruptionBudget[]): string | undefined {
  const { volumes = [], schedulerName = 'default-scheduler' } = pod.spec;
  const protection = whyProtected(pod);
  if (protection || pod.metadata.deletionTimestamp) return protection;
  if (volumes.some((volume) => volume.persistentVolumeClaim ?? volume.hostPath)) return 'may keep data on it';
  if (schedulerName !== 'default-scheduler') return 'has a scheduler of its own';
  const [budget, another] = budgetsOf(pod, budgets);
  if (another) return 'has more than one PodDisruptionBudget';
  if (budget && !budget.status?.disruptionsAllowed)
    return `is held by the PodDisruptionBudget ${budget.metadata.name}`;
  return undefined;
}

/**
 * Adds all the pods to `targets`, or none. It is the scheduler that will place them, each on the emptiest node and
 * in any order, so they go in the order that is worst for that: the smallest first.
 */
function tryMoving(pods: (Demand & { flaw?: unknown })[], targets: Bin[], domains: Bin[]) {
  const moves: [Demand, Bin][] = [];
  const inOrder = pods.toSorted(
    (a, b) =>
      a.joins.length - b.joins.length || a.requests.cpu - b.requests.cpu || a.requests.mem - b.requests.mem,
  );
  for (const pod of inOrder) {
    const takes = filterFor(pod, domains);
    let best: Bin | undefined;
    for (const bin of pod.flaw ? [] : targets) if ((!best || bin.load < best.load) && takes(bin)) best = bin;
    if (!best) {
      for (const [, bin] of moves) bin.removeLast();
      return undefined;
    }
    best.add(pod);
    moves.push([pod, best]);
  }
  return moves;
}

// Nodes whose contracts are about to end. Their pods are planned onto other nodes like pending ones.
import { whyProtected } from '../protection.ts';
import type { Outcome } from './outcome.ts';
import { type Plan, strandedBy } from './plan.ts';
import { isLimit, notice } from './reasons.ts';
import { compare, type Site } from './survey.ts';
import type { Observed } from './types.ts';

/** The part of the lead time at which a node is drained, whatever else holds. */
const LAST_CALL = 1 / 3;

/** Never over half of its life, or a short-lived replacement would itself be replaced on arrival. */
function leadOf(
  { replaceBeforeMs = 0 }: Observed,
  { expiresAt = Infinity, rentedAt = -Infinity }: Site,
): number {
  return Math.min(replaceBeforeMs, (expiresAt - rentedAt) / 2);
}

/** The nodes that are due to be replaced, the most urgent first. */
export function expiringOf(observed: Observed, sites: Site[], outcome: Outcome): Site[] {
  const endOf = ({ expiresAt = Infinity }: Site) => expiresAt;
  return sites
    .filter((site) => site.state === 'Joined')
    .filter((site) => site.draining === 'Expiring' || outcome.hasCome(endOf(site) - leadOf(observed, site)))
    .toSorted((a, b) => endOf(a) - endOf(b) || compare(a.name, b.name));
}

/** Drains each once its pods have somewhere to go. */
export function drainExpiring(
  observed: Observed,
  expiring: Site[],
  plan: Plan,
  hasTurn: () => boolean,
  outcome: Outcome,
): void {
  const { nodes, minNodes = 0, backoffUntil = 0 } = observed;
  const { drain, notices } = outcome.decision;
  const stranded = new Set(strandedBy(plan));
  const serving = [
    ...plan.placements.map(({ site }) => site),
    ...expiring.filter(({ draining }) => !draining),
  ].filter(({ ready }) => ready);
  let spare = serving.length - minNodes;
  let isCalm =
    plan.placements.every(({ site }) => site.state === 'Joined') &&
    nodes.every(({ state }) => state === 'Joined');

  for (const { name, draining } of expiring) if (draining) drain.push({ name, reason: 'Expiring' });
  for (const site of expiring) {
    const { name, movers, expiresAt = Infinity } = site;
    const isNeeded = serving.includes(site) && spare <= 0;
    const homeless = movers.find((mover) => plan.unplaced.has(mover));
    const obstacle = homeless ? plan.unplaced.get(homeless) : isNeeded && plan.shortage;
    const isReplaced = !isNeeded && !movers.some((mover) => stranded.has(mover));
    // At a limit the old node has to go first. One does at a time, and only if nothing would keep it.
    const makesWay = () =>
      !!obstacle &&
      isLimit(obstacle) &&
      isCalm &&
      !site.work.some(whyProtected) &&
      outcome.hasCome(backoffUntil);
    if (obstacle) notices.push(notice.notReplaced(name, obstacle, homeless?.pod));

    if (site.draining) continue;
    const isDue =
      outcome.hasCome(expiresAt - leadOf(observed, site) * LAST_CALL) ||
      (isReplaced && !site.busy) ||
      ((isReplaced || makesWay()) && hasTurn());
    if (!isDue) continue;
    drain.push({ name, reason: 'Expiring' });
    if (serving.includes(site)) spare--;
    isCalm = false;
  }
}

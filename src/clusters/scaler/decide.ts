import { keyText } from '../../kinds/kind.ts';
import type { Pod } from '../kubernetes.ts';
import { Packing, PATIENCE_MS, UNNAMED } from './packing.ts';
import { why } from './reasons.ts';
import { covers } from './sizes.ts';
import { compare, type Pending, type Site, type Survey, survey } from './survey.ts';
import type { Decision, Observed, Why } from './types.ts';

export type { Size } from './sizes.ts';
export type { Decision, Observed, Offer, Refusals, RentedNode, Waiting } from './types.ts';

const SHORTEST_REFUSAL_MS = 60 * 60_000;
const MOST_ROUNDS = 12;

/** Which nodes to rent and release, and what each pending pod waits for. */
export function decide(observed: Observed): Decision {
  const { now, offers, idleHoldMs, backoffUntil = 0 } = observed;
  const found = survey(observed);
  const decision: Decision = { rent: [], release: [], drain: [], idle: [], refused: {}, waiting: [] };
  const deadlines: number[] = [];
  const explain = (pod: Pod, reason: Why) => decision.waiting.push({ pod, ...reason });

  for (const pod of found.strays) explain(pod, why.noSuchNode(pod.spec.nodeName ?? ''));
  const hopeful = found.pending.filter(({ pod }) => {
    const until = observed.refused?.[pod.metadata.uid] ?? 0;
    if (until <= now) return true;
    decision.refused[pod.metadata.uid] = until;
    explain(pod, why.refused(pod, PATIENCE_MS));
    return false;
  });

  const packing = plan(observed, found, hopeful);
  for (const [{ pod }, reason] of packing.unplaced) explain(pod, reason);
  for (const { pod } of packing.refused) {
    // A pause as long as the pod's age doubles each time, with no count to store.
    const age = now - Date.parse(pod.metadata.creationTimestamp);
    decision.refused[pod.metadata.uid] = now + Math.max(SHORTEST_REFUSAL_MS, age);
  }

  for (const { site, pods } of packing.existing) {
    const { name, size, ready, idleSince = now } = site;
    if (name === UNNAMED) {
      if (pods.length === 0) continue;
      const bidders = offers.filter((offer) => covers(offer, size)).map(({ did }) => did);
      decision.rent.push({
        size,
        bidders: bidders.toSorted(),
        pods: pods.map(({ pod }) => keyText(pod.metadata)),
      });
      for (const { pod } of pods) explain(pod, why.renting(size));
      continue;
    }
    for (const { pod, unschedulableSince } of pods) {
      if (!ready) explain(pod, why.nodeComing(name));
      else if (unschedulableSince !== undefined) explain(pod, why.scheduling(name));
    }
    if (!isIdle(site, pods)) continue;
    decision.idle.push(name);
    for (const { unschedulableSince = now } of pods)
      deadlines.push(Math.max(idleSince, unschedulableSince) + PATIENCE_MS);
    if (pods.length > 0) continue;
    if (now >= idleSince + idleHoldMs) decision.release.push(name);
    else deadlines.push(idleSince + idleHoldMs);
  }

  if (decision.waiting.some(({ reason }) => reason === 'Backoff')) deadlines.push(backoffUntil);
  const next = [...deadlines, ...Object.values(decision.refused)].reduce((a, b) => Math.min(a, b), Infinity);
  if (next < Infinity) decision.after = next - now;
  decision.waiting.sort((a, b) => compare(a.pod.metadata.uid, b.pod.metadata.uid));
  return decision;
}

/**
 * Packs again with the new nodes as if they were on their way, until no more are needed. That is what the
 * next decision will see, so it finds room for the same pods and rents nothing more.
 */
function plan(observed: Observed, { daemons, sites, siteOf }: Survey, pending: Pending[]): Packing {
  let added: Site[] = [];
  for (let round = 1; ; round++) {
    const vacancies = observed.maxNodes - observed.nodes.length - added.length;
    const packing = new Packing(observed, daemons, [...sites, ...added], vacancies).pack(pending);
    const sizes = packing.newSizes();
    // Even an empty node changes how pods spread, so the plan must hold without it.
    const used = packing.existing.filter(({ site, pods }) => site.name === UNNAMED && pods.length > 0);
    if ((sizes.length === 0 && used.length === added.length) || round === MOST_ROUNDS) return packing;
    if (sizes.length === 0) added = used.map(({ site }) => site);
    added.push(...sizes.map((size) => siteOf({ name: UNNAMED, size, state: 'Coming' })));
  }
}

/** The clock also runs while a ready node waits only for pods that the scheduler has turned down. */
function isIdle({ busy, ready }: Site, planned: Pending[]): boolean {
  return !busy && planned.every(({ unschedulableSince }) => ready && unschedulableSince !== undefined);
}

import { keyText } from '../../kinds/kind.ts';
import type { Pod } from '../kubernetes.ts';
import { consolidate, isNeededAgain, mayEmpty, pauseOf } from './consolidation.ts';
import { drainExpiring, expiringOf } from './expiry.ts';
import { releaseIdle } from './idle.ts';
import { Outcome } from './outcome.ts';
import { PATIENCE_MS } from './packing.ts';
import { type Plan, plan } from './plan.ts';
import { notice, why } from './reasons.ts';
import { type Pending, type Survey, survey, UNNAMED } from './survey.ts';
import { hasTurn } from './turns.ts';
import type { Decision, Observed, Why } from './types.ts';

export type { Size } from '../../kinds/quantity.ts';
export type { Decision, Observed, Offer, Refusals, RentedNode, Waiting } from './types.ts';

const SHORTEST_REFUSAL_MS = 60 * 60_000;

/** Which nodes to rent, drain and release, and what each pending pod waits for. */
export function decide(observed: Observed): Decision {
  const found = survey(observed);
  const outcome = new Outcome(observed.now);
  const { decision } = outcome;
  const pending = hopefulOf(observed, found, outcome);

  // The plan does without the nodes that are on their way out. One that is only underused stays if it is missed.
  const expiring = expiringOf(observed, found.sites, outcome);
  const begun = found.sites.filter(
    (site) => site.draining === 'Underused' && !expiring.includes(site) && mayEmpty(observed, site, outcome),
  );
  const trial = plan(observed, found, pending, [...expiring, ...begun]);
  const emptying = begun.filter((site) => !isNeededAgain(observed, site, trial));
  const closing = [...expiring, ...emptying];
  const isMissed = emptying.length < begun.length;
  const planned = isMissed ? plan(observed, found, pending, closing) : trial;

  rent(observed, found, planned, outcome);
  const without = (names: string[]) => {
    const others = { ...observed, nodes: observed.nodes.filter(({ name }) => !names.includes(name)) };
    return plan(others, found, pending, [
      ...closing,
      ...found.sites.filter(({ name }) => names.includes(name)),
    ]);
  };
  releaseIdle(observed, planned, without, outcome);

  const grows = planned.placements.some(
    ({ site, pods }) => site.name === UNNAMED && pods.some(({ from }) => !from),
  );
  decision.pausedUntil = pauseOf(observed, isMissed || grows);
  for (const { name } of emptying) decision.drain.push({ name, reason: 'Underused' });
  const mayBegin = () => hasTurn(observed, found.sites, outcome);
  drainExpiring(observed, expiring, planned, mayBegin, outcome);
  consolidate(observed, planned, mayBegin, outcome);
  return decision;
}

/** The pending pods, but for those that an empty node has lately waited for in vain. */
function hopefulOf({ refused }: Observed, { pending, strays }: Survey, outcome: Outcome): Pending[] {
  const { decision } = outcome;
  for (const pod of strays) decision.waiting.push({ pod, ...why.noSuchNode(pod.spec.nodeName ?? '') });
  return pending.filter(({ pod }) => {
    const until = refused?.[pod.metadata.uid] ?? -Infinity;
    if (outcome.hasCome(until)) return true;
    decision.refused[pod.metadata.uid] = until;
    decision.waiting.push({ pod, ...why.refused(pod, PATIENCE_MS) });
    return false;
  });
}

/** Orders the plan's new nodes, and says what each pod waits for. */
function rent(observed: Observed, { catalog }: Survey, planned: Plan, outcome: Outcome): void {
  const { now, minNodes = 0, backoffUntil = 0 } = observed;
  const { decision } = outcome;
  function explain(pods: { pod: Pod; from?: string }[], reason: Why) {
    for (const { pod, from } of pods) if (!from) decision.waiting.push({ pod, ...reason });
  }

  for (const { site, pods } of planned.placements) {
    const { name, size, ready } = site;
    if (name === UNNAMED) {
      const names = pods.map(({ pod }) => keyText(pod.metadata));
      decision.rent.push({ size, bidders: catalog.biddersOf(size), pods: names });
      explain(pods, why.renting(size));
    } else if (!ready) explain(pods, why.nodeComing(name));
    else
      explain(
        pods.filter(({ unschedulableSince }) => unschedulableSince !== undefined),
        why.scheduling(name),
      );
  }
  for (const [pod, reason] of planned.unplaced) explain([pod], reason);
  if (planned.shortage) decision.notices.push(notice.belowMinimum(minNodes, planned.shortage));
  if ([...planned.unplaced.values(), planned.shortage].some((each) => each?.reason === 'Backoff'))
    outcome.hasCome(backoffUntil);

  for (const { metadata } of planned.refused.map(({ pod }) => pod)) {
    // A pause as long as the pod's age doubles each time, with no count to store.
    const until = now + Math.max(SHORTEST_REFUSAL_MS, now - Date.parse(metadata.creationTimestamp));
    decision.refused[metadata.uid] = until;
    outcome.hasCome(until);
  }
}

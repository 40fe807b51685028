import { MINUTE, SECOND, timestamp } from '../../host/clock.ts';
import { eachAtOnce } from '../../host/each.ts';
import type { Drain, Node } from '../../kinds/node.ts';
import { formatDuration } from '../../kinds/quantity.ts';
import { unlessGone } from '../../store/store.ts';
import { Pod } from '../kubernetes.ts';
import type { TenantView } from '../tenant-view.ts';
import { closeToDaemonSets, cordon } from './cordon.ts';
import { isOptional, type Move, type Moves, planDrain, type Stay } from './plan.ts';
import { adviceOn, describeEnding, describeRefusal, describeStays } from './words.ts';

/** A budget that changes wakes a drain. A webhook that relents does not. */
const RETRY_INTERVAL = 10 * SECOND;
/** How long an optional drain goes on while every eviction is refused. */
const PATIENCE = 5 * MINUTE;
const AT_ONCE = 8;

export type Outcome =
  | { is: 'Empty' }
  | { is: 'BackedOut'; message: string }
  | { is: 'Draining'; drain: Drain; message: string; next?: string; after?: number };

export interface Order {
  reason: Drain['reason'];
  expiresAt: number | undefined;
  /** Told before pods are ended in spite of their budget or protection. */
  warn(message: string): Promise<void>;
}

/** Takes a drain as far as it can go now. The caller stores `drain` in the node's status, for the next call. */
export async function advanceDrain(view: TenantView, node: Node, order: Order): Promise<Outcome> {
  const { name } = node.metadata;
  const { reason, expiresAt } = order;
  await cordon(view, name);
  // In this order, so that a pod which is being bound shows in one or the other. The cache may not have it yet.
  const hasUnbound = view.hasUnboundPods;
  const { items: pods } = await view.tenant.store.list(Pod, { fields: `spec.nodeName=${name}` });
  const now = view.runtime.clock.now();
  const drain = { since: timestamp(now), ...node.status.drain, reason };

  const plan = planDrain({ ...drain, pods, hasUnbound, watchedSince: view.since, expiresAt, now });
  switch (plan.do) {
    case 'release':
      return { is: 'Empty' };
    case 'backOut':
      return { is: 'BackedOut', message: describeStays([plan]) };
    case 'settle':
      return {
        is: 'Draining',
        drain,
        message: 'making sure that no pod is landing',
        after: plan.until - now,
      };
    case 'noteDaemons':
      await closeToDaemonSets(view, name);
      return {
        is: 'Draining',
        drain: { ...drain, daemons: plan.uids },
        message: 'ending its DaemonSets',
        after: 0,
      };
  }

  const { moved, refused } = await carryOut(view, plan, order);
  const blockedSince =
    refused.length === 0 ? undefined : (moved.length === 0 && drain.blockedSince) || timestamp(now);
  if (blockedSince && isOptional(reason) && now >= Date.parse(blockedSince) + PATIENCE)
    return { is: 'BackedOut', message: `for ${formatDuration(PATIENCE)}, ${describeStays(refused)}` };

  const stuck = [...refused, ...plan.staying];
  const after = Math.min(plan.until - now, refused.length + moved.length > 0 ? RETRY_INTERVAL : Infinity);
  return {
    is: 'Draining',
    drain: { ...drain, blockedSince },
    message: stuck.length > 0 ? describeStays(stuck) : describeEnding([...plan.ending, ...moved]),
    next: stuck.length > 0 ? adviceOn(name, drain, expiresAt) : undefined,
    after: after < Infinity ? after : undefined,
  };
}

async function carryOut(view: TenantView, { evict, overdue, stop }: Moves, { warn }: Order) {
  const { tenant, budgets } = view;
  const refusals = new Map<Pod, string>();
  await eachAtOnce(
    [...evict, ...overdue.filter(({ why }) => !why)],
    AT_ONCE,
    async ({ pod, graceSeconds }) => {
      const refusal = await tenant.evict(pod, graceSeconds);
      if (refusal) refusals.set(pod, describeRefusal(pod, refusal, budgets.values()));
    },
  );
  const heldOf = (moves: (Move & Partial<Stay>)[]) =>
    moves.flatMap(({ why: protection, ...move }) => {
      const why = protection ?? refusals.get(move.pod);
      return why ? { ...move, why } : [];
    });

  const [refused, forced] = [heldOf(evict), heldOf(overdue)];
  if (forced.length > 0)
    await warn(`its contract is ending, so pods are ended although ${describeStays(forced)}`);
  await eachAtOnce([...forced, ...stop], AT_ONCE, ({ pod: { metadata }, graceSeconds }) =>
    tenant.store
      .delete(Pod, metadata, { uid: metadata.uid, gracePeriodSeconds: graceSeconds })
      .catch(unlessGone),
  );
  const moved = [...evict.filter(({ pod }) => !refusals.has(pod)), ...overdue, ...stop].map(({ pod }) => pod);
  return { moved, refused };
}

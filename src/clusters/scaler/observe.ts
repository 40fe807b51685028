import { shorten } from '../../control/conditions.ts';
import { SECOND } from '../../host/clock.ts';
import { messageOf, TenderError } from '../../host/errors.ts';
import type { Cluster, ScalerState } from '../../kinds/cluster.ts';
import type { Node } from '../../kinds/node.ts';
import { bytesOf, parseSize, sizeOf } from '../../kinds/quantity.ts';
import { VM_DEFAULTS } from '../../market/shapes.ts';
import { expiryOf, type NodeContext } from '../context.ts';
import { asIfOpen } from '../drain/cordon.ts';
import { isWork } from '../kubernetes.ts';
import type { TenantView } from '../tenant-view.ts';
import { compare } from './survey.ts';
import type { Observed, Offer, RentedNode, Settings } from './types.ts';

/** A burst of pods makes many decisions, and each need not ask the market. */
const OFFER_LIFE = SECOND;

type Market = Pick<Observed, 'offers' | 'marketProblem'>;

const recentMarkets = new WeakMap<TenantView, { market: Market; readAt: number }>();

/** Gathers what `decide` needs. */
export async function observe(
  context: NodeContext,
  view: TenantView,
  cluster: Cluster,
  nodes: Node[],
  state: ScalerState,
): Promise<Observed> {
  const { clock } = context.runtime;
  const now = clock.now();
  const market = mayRent(context, view, cluster, nodes, now)
    ? await marketFor(context, view, cluster)
    : { offers: [] };
  const timeOf = (text: string | undefined) => (text === undefined ? undefined : Date.parse(text));

  const rented = nodes.flatMap(({ metadata: key, spec: { size, drain }, status }): RentedNode[] => {
    const leaving = key.deletionTimestamp !== undefined || status.phase === 'Ended';
    const expiresAt = expiryOf(context, key);
    // A seller that is dark may never confirm a release, and must not hold a place under the limits for ever.
    if (leaving && (context.rentalsOf(key).length === 0 || clock.now() >= (expiresAt ?? Infinity))) return [];
    const node = view.nodes.get({ namespace: '', name: key.name });
    return [
      {
        name: key.name,
        size: sizeOf(size),
        state: leaving ? 'Leaving' : status.joinedAt ? 'Joined' : 'Coming',
        node: node && asIfOpen(node),
        idleSince: timeOf(state.idleSince[key.name]),
        underusedSince: timeOf(state.underusedSince[key.name]),
        drainingSince: timeOf(state.drainingSince[key.name]),
        rentedAt: timeOf(key.creationTimestamp),
        draining: drain === 'Idle' ? undefined : drain,
        expiresAt,
        drainFailedAt: timeOf(status.drainFailure?.at),
      },
    ];
  });

  return {
    now,
    pods: view.pods.values(),
    daemonSets: view.daemonSets.values(),
    volumeClaims: view.volumeClaims.values(),
    budgets: view.budgets.values(),
    nodes: rented.toSorted((a, b) => a.name.length - b.name.length || compare(a.name, b.name)),
    ...market,
    ...settingsOf(cluster),
    consolidatedAt: timeOf(state.consolidatedAt),
    pausedUntil: timeOf(state.consolidationPausedUntil),
    backoffUntil: timeOf(state.backoffUntil),
    refused: Object.fromEntries(
      Object.entries(state.refused).map(([uid, until]) => [uid, Date.parse(until)]),
    ),
  };
}

/** The market is read only when a node could be wanted. */
function mayRent(
  context: NodeContext,
  view: TenantView,
  { spec }: Cluster,
  nodes: Node[],
  now: number,
): boolean {
  const soon = now + spec.replaceBeforeSeconds * SECOND;
  const lasting = nodes.filter(
    ({ metadata, status }) => !metadata.deletionTimestamp && status.phase !== 'Ended',
  );
  return (
    view.pods.values().some((pod) => !pod.spec.nodeName && isWork(pod)) ||
    lasting.length < spec.minNodes ||
    lasting.some(
      (node) => node.spec.drain === 'Expiring' || (expiryOf(context, node.metadata) ?? Infinity) <= soon,
    )
  );
}

function settingsOf({ spec }: Cluster): Settings {
  const consolidation = {
    below: spec.underusedPercent / 100,
    afterMs: spec.consolidateAfterSeconds * SECOND,
  };
  return {
    minNodes: spec.minNodes,
    maxNodes: spec.maxNodes,
    maxCpus: spec.maxCpus,
    maxMem: spec.maxMem === undefined ? undefined : bytesOf(spec.maxMem),
    sizes: spec.nodeSizes?.map(sizeOf),
    bidders: spec.bidderDids,
    denied: spec.denyBidderDids,
    labels: spec.nodeLabels,
    taints: spec.nodeTaints,
    idleHoldMs: spec.idleHoldSeconds * SECOND,
    replaceBeforeMs: spec.replaceBeforeSeconds * SECOND,
    consolidation: spec.consolidate ? consolidation : undefined,
    maxDraining: spec.maxDraining,
  };
}

async function marketFor(context: NodeContext, view: TenantView, cluster: Cluster): Promise<Market> {
  const { clock } = context.runtime;
  const recent = recentMarkets.get(view);
  if (recent && Math.abs(clock.now() - recent.readAt) < OFFER_LIFE) return recent.market;
  const market = await offersTo(context, cluster).then((offers) => ({ offers }), unreadable);
  recentMarkets.set(view, { market, readAt: clock.now() });
  return market;
}

function unreadable(error: unknown): Market {
  const message = shorten(`the offers cannot be read: ${messageOf(error)}`);
  return {
    offers: [],
    marketProblem: { message, next: error instanceof TenderError ? error.next : undefined },
  };
}

async function offersTo({ requesterOf }: NodeContext, { metadata, spec }: Cluster): Promise<Offer[]> {
  const listed = await (
    await requesterOf(metadata.namespace)
  ).offers('node', spec.isolation, spec.bidderDids);
  // A bidder that states no limit is taken to offer the protocol's default machine.
  return listed.map(({ did, maxCpus = VM_DEFAULTS.cpus, maxMem = '', maxDisk = '' }) => ({
    did,
    cpus: maxCpus,
    mem: parseSize(maxMem) ?? bytesOf(VM_DEFAULTS.mem),
    disk: parseSize(maxDisk) ?? bytesOf(VM_DEFAULTS.disk),
  }));
}

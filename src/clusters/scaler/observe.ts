import { shorten } from '../../control/conditions.ts';
import { SECOND } from '../../host/clock.ts';
import { messageOf, TenderError } from '../../host/errors.ts';
import type { Cluster, ScalerState } from '../../kinds/cluster.ts';
import type { Node } from '../../kinds/node.ts';
import { bytesOf, parseSize } from '../../kinds/quantity.ts';
import { VM_DEFAULTS } from '../../market/offering.ts';
import { expiryOf, type NodeContext } from '../context.ts';
import { asIfOpen } from '../drain/cordon.ts';
import { isWork } from '../kubernetes.ts';
import type { TenantView } from '../tenant-view.ts';
import type { Observed, Offer, RentedNode, Why } from './types.ts';

/** A burst of pods makes many decisions, and each need not ask the market. */
const OFFER_LIFE = SECOND;

interface Market {
  offers: Offer[];
  /** Why the offers could not be read. Nothing is rented then, but idle and ended nodes must still go. */
  marketProblem?: Pick<Why, 'message' | 'next'>;
}

const recentMarkets = new WeakMap<TenantView, { market: Market; readAt: number }>();

/** Gathers what `decide` needs. */
export async function observe(
  context: NodeContext,
  view: TenantView,
  cluster: Cluster,
  nodes: Node[],
  state: ScalerState,
): Promise<Observed & Market> {
  const { clock } = context.runtime;
  const { spec } = cluster;
  const isWaiting = view.pods.values().some((pod) => !pod.spec.nodeName && isWork(pod));
  const market = isWaiting ? await marketFor(context, view, cluster) : { offers: [] };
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
        size: { cpus: size.cpus, mem: bytesOf(size.mem), disk: bytesOf(size.disk) },
        state: leaving ? 'Leaving' : status.joinedAt ? 'Joined' : 'Coming',
        node: node && asIfOpen(node),
        idleSince: timeOf(state.idleSince[key.name]),
        draining: drain === 'Idle' ? undefined : drain,
        expiresAt,
        drainFailedAt: timeOf(status.drainFailure?.at),
      },
    ];
  });

  return {
    now: clock.now(),
    pods: view.pods.values(),
    daemonSets: view.daemonSets.values(),
    volumeClaims: view.volumeClaims.values(),
    budgets: view.budgets.values(),
    nodes: rented,
    ...market,
    maxNodes: spec.maxNodes,
    idleHoldMs: spec.idleHoldSeconds * SECOND,
    backoffUntil: timeOf(state.backoffUntil),
    refused: Object.fromEntries(
      Object.entries(state.refused).map(([uid, until]) => [uid, Date.parse(until)]),
    ),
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
  const listed = await (await requesterOf(metadata.namespace)).offers('node', spec.isolation);
  // A bidder that states no limit is taken to offer the protocol's default machine.
  return listed.map(({ did, maxCpus = VM_DEFAULTS.cpus, maxMem = '', maxDisk = '' }) => ({
    did,
    cpus: maxCpus,
    mem: parseSize(maxMem) ?? bytesOf(VM_DEFAULTS.mem),
    disk: parseSize(maxDisk) ?? bytesOf(VM_DEFAULTS.disk),
  }));
}

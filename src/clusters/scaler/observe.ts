import { SECOND } from '../../host/clock.ts';
import type { Cluster, ScalerState } from '../../kinds/cluster.ts';
import type { Node } from '../../kinds/node.ts';
import { bytesOf, parseSize } from '../../kinds/quantity.ts';
import { VM_DEFAULTS } from '../../market/offering.ts';
import type { NodeContext } from '../context.ts';
import { isWork } from '../kubernetes.ts';
import type { TenantView } from '../tenant-view.ts';
import type { Observed, Offer, RentedNode } from './types.ts';

/** A burst of pods makes many decisions, and each need not ask the market. */
const OFFER_LIFE = SECOND;

const recentOffers = new WeakMap<TenantView, { offers: Offer[]; readAt: number }>();

/** Gathers what `decide` needs. */
export async function observe(
  context: NodeContext,
  view: TenantView,
  { metadata, spec }: Cluster,
  nodes: Node[],
  state: ScalerState,
): Promise<Observed> {
  const { clock } = context.runtime;
  const isWaiting = view.pods.values().some((pod) => !pod.spec.nodeName && isWork(pod));
  const offers = isWaiting ? await offersTo(context, view, metadata.namespace) : [];
  const timeOf = (text: string | undefined) => (text === undefined ? undefined : Date.parse(text));

  const rented = nodes.flatMap(({ metadata: key, spec: { size }, status }): RentedNode[] => {
    const leaving = key.deletionTimestamp !== undefined || status.phase === 'Ended';
    if (leaving && context.rentalsOf(key).length === 0) return [];
    const node = view.nodes.get({ namespace: '', name: key.name });
    return [
      {
        name: key.name,
        size: { cpus: size.cpus, mem: bytesOf(size.mem), disk: bytesOf(size.disk) },
        state: leaving ? 'Leaving' : status.phase === 'Running' ? 'Joined' : 'Coming',
        node,
        idleSince: timeOf(state.idleSince[key.name]),
      },
    ];
  });

  return {
    now: clock.now(),
    pods: view.pods.values(),
    daemonSets: view.daemonSets.values(),
    volumeClaims: view.volumeClaims.values(),
    nodes: rented,
    offers,
    maxNodes: spec.maxNodes,
    idleHoldMs: spec.idleHoldSeconds * SECOND,
    backoffUntil: timeOf(state.backoffUntil),
    refused: Object.fromEntries(
      Object.entries(state.refused).map(([uid, until]) => [uid, Date.parse(until)]),
    ),
  };
}

async function offersTo(
  { runtime: { clock }, requesterOf }: NodeContext,
  view: TenantView,
  workspace: string,
): Promise<Offer[]> {
  const recent = recentOffers.get(view);
  if (recent && Math.abs(clock.now() - recent.readAt) < OFFER_LIFE) return recent.offers;
  const listed = await (await requesterOf(workspace)).offers('node');
  // A bidder that states no limit is taken to offer the protocol's default machine.
  const offers = listed.map(({ did, maxCpus = VM_DEFAULTS.cpus, maxMem = '', maxDisk = '' }) => ({
    did,
    cpus: maxCpus,
    mem: parseSize(maxMem) ?? bytesOf(VM_DEFAULTS.mem),
    disk: parseSize(maxDisk) ?? bytesOf(VM_DEFAULTS.disk),
  }));
  recentOffers.set(view, { offers, readAt: clock.now() });
  return offers;
}

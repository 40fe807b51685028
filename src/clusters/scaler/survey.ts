import { daemonSetOf, isFinished, isReady, isWork, type Pod, type Taint } from '../kubernetes.ts';
import { amountsOf } from './amounts.ts';
import { Bin, labelsOfNewNode } from './bin.ts';
import { type Demand, demandReader } from './demand.ts';
import { roomOf } from './sizes.ts';
import type { Observed, RentedNode } from './types.ts';

/** How long after registering a node's not-ready taint is taken to be passing. */
const STARTING_MS = 2 * 60_000;
const NOT_READY = 'node.kubernetes.io/not-ready';

export interface Pending extends Demand {
  pod: Pod;
  /** Since when the scheduler has said that it cannot place the pod. */
  unschedulableSince: number | undefined;
}

export interface Site extends RentedNode {
  ready: boolean;
  /** Whether it has pods other than those that come with every node. */
  busy: boolean;
  cordoned: boolean;
  taints: Taint[];
  /** The node as it is now, to plan on. */
  newBin(): Bin;
}

export interface Survey {
  /** In the order of packing. */
  pending: Pending[];
  /** Pods that name a node which we do not have. */
  strays: Pod[];
  daemons: Demand[];
  /** The nodes that are not leaving. */
  sites: Site[];
  siteOf(node: RentedNode): Site;
}

/** Sorts what was observed into pods that need a node, and nodes that could take them. */
export function survey({ now, pods, daemonSets, nodes }: Observed): Survey {
  const read = demandReader();
  const demandOf = ({ metadata, spec }: Pod) => read(metadata.namespace, metadata.labels, spec);
  const daemons = daemonSets
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .toSorted((a, b) => compare(a.metadata.uid, b.metadata.uid))
    .map(({ metadata: { uid, namespace }, spec: { template } }) => ({
      uid,
      ...read(namespace, template.metadata?.labels, template.spec),
    }));

  const bound = new Map(nodes.map(({ name }): [string, Pod[]] => [name, []]));
  const pending: Pending[] = [];
  const strays: Pod[] = [];
  for (const pod of pods.filter((each) => !isFinished(each))) {
    const { nodeName } = pod.spec;
    if (nodeName && bound.has(nodeName)) bound.get(nodeName)?.push(pod);
    else if (!isWaiting(pod)) continue;
    else if (nodeName) strays.push(pod);
    else pending.push({ ...demandOf(pod), pod, unschedulableSince: unschedulableSince(pod) });
  }

  function siteOf(rented: RentedNode): Site {
    const { name, size, node } = rented;
    const residents = bound.get(name) ?? [];
    const demands = residents.map(demandOf);
    const present = new Set(residents.map(daemonSetOf));
    const absent = daemons.filter(({ uid }) => !present.has(uid));
    const room = amountsOf(node?.status?.allocatable, roomOf(size));
    const labels = { ...labelsOfNewNode(name), ...node?.metadata.labels };
    const taints = lastingTaints(rented, now);
    return {
      ...rented,
      ready: !!node && isReady(node),
      busy: residents.some(isWork),
      cordoned: node?.spec?.unschedulable ?? false,
      taints,
      newBin() {
        const bin = new Bin(name, room, labels, taints);
        for (const demand of demands) bin.add(demand);
        return bin.reserve(absent);
      },
    };
  }

  const sites = nodes.filter(({ state }) => state !== 'Leaving').map(siteOf);
  return { pending: pending.toSorted(packingOrder), strays, daemons, sites, siteOf };
}

function isWaiting(pod: Pod): boolean {
  const { schedulingGates = [], schedulerName = 'default-scheduler' } = pod.spec;
  return (
    isWork(pod) &&
    (pod.status?.phase ?? 'Pending') === 'Pending' &&
    !pod.metadata.deletionTimestamp &&
    schedulingGates.length === 0 &&
    schedulerName === 'default-scheduler'
  );
}

function unschedulableSince({ metadata, status }: Pod): number | undefined {
  const mark = status?.conditions?.find((each) => each.type === 'PodScheduled' && each.status === 'False');
  return mark && Date.parse(mark.lastTransitionTime ?? metadata.creationTimestamp);
}

function lastingTaints({ state, node }: RentedNode, now: number): Taint[] {
  if (!node) return [];
  const passing =
    state === 'Coming' || isReady(node) || now - Date.parse(node.metadata.creationTimestamp) < STARTING_MS;
  return (node.spec?.taints ?? []).filter(
    ({ key, effect }) => effect !== 'PreferNoSchedule' && !(passing && key === NOT_READY),
  );
}

/** Large pods first, which packs tighter, but those that follow other pods last. */
function packingOrder(a: Pending, b: Pending): number {
  return (
    a.joins.length - b.joins.length ||
    b.requests.cpu - a.requests.cpu ||
    b.requests.mem - a.requests.mem ||
    b.requests.disk - a.requests.disk ||
    compare(a.pod.metadata.uid, b.pod.metadata.uid)
  );
}

export function compare(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

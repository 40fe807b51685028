import { keyText } from '../../kinds/kind.ts';
import type { Size } from '../../kinds/quantity.ts';
import { daemonSetOf, isFinished, isReady, isWork, type Pod, type Taint, taintText } from '../kubernetes.ts';
import { amountsOf, specialResourceOf } from './amounts.ts';
import { Bin, labelsOfNewNode } from './bin.ts';
import { Catalog } from './catalog.ts';
import { type Demand, demandReader } from './demand.ts';
import { why } from './reasons.ts';
import { roomOf } from './sizes.ts';
import type { Observed, RentedNode, Why } from './types.ts';

/** No real node can have this name. */
export const UNNAMED = '(new)';

/** How long after registering a node's not-ready taint is taken to be passing. */
const STARTING_MS = 2 * 60_000;
const NOT_READY = 'node.kubernetes.io/not-ready';

/** A pod that needs a node, or would if its own went. */
export interface Pending extends Demand {
  pod: Pod;
  /** The node that it is on now. */
  from: string | undefined;
  /** Since when the scheduler has said that it cannot place the pod. */
  unschedulableSince: number | undefined;
  /** What keeps it off every node. */
  flaw: Why | undefined;
}

export interface Site extends RentedNode {
  ready: boolean;
  /** Its pods, other than those that come with every node. */
  work: Pod[];
  busy: boolean;
  /** Those that would be made again elsewhere. */
  movers: Pending[];
  cordoned: boolean;
  /** Those that the cluster does not put on every node. */
  ownTaints: Taint[];
  /** The node to plan on: as it is now, or with other `residents`. */
  newBin(residents?: Demand[]): Bin;
}

export interface Survey {
  now: number;
  catalog: Catalog;
  pending: Pending[];
  /** Pods that name a node which we do not have. */
  strays: Pod[];
  /** The nodes that are not leaving. */
  sites: Site[];
  siteOf(node: RentedNode): Site;
  /** A node as it would be on arrival. */
  newBin(size: Size): Bin;
}

/** Sorts what was observed into pods that need a node, and nodes that could take them. */
export function survey(observed: Observed): Survey {
  const { now, pods, daemonSets, nodes } = observed;
  const read = demandReader();
  const flawOf = flawFinder(observed);
  const demandOf = (pod: Pod): Pending =>
    Object.assign(read(pod.metadata.namespace, pod.metadata.labels, pod.spec), {
      pod,
      from: pod.spec.nodeName,
      unschedulableSince: unschedulableSince(pod),
      flaw: flawOf(pod),
    });
  const daemons = daemonSets
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .toSorted((a, b) => compare(a.metadata.uid, b.metadata.uid))
    .map(({ metadata: { uid, namespace }, spec: { template } }) => ({
      uid,
      ...read(namespace, template.metadata?.labels, template.spec),
    }));
  const common = (observed.taints ?? []).filter(isBinding);
  const commonTexts = new Set(common.map(taintText));

  const bound = new Map(nodes.map(({ name }): [string, Pod[]] => [name, []]));
  const pending: Pending[] = [];
  const strays: Pod[] = [];
  for (const pod of pods.filter((each) => !isFinished(each))) {
    const { nodeName } = pod.spec;
    if (nodeName && bound.has(nodeName)) bound.get(nodeName)?.push(pod);
    else if (!isWaiting(pod)) continue;
    else if (nodeName) strays.push(pod);
    else pending.push(demandOf(pod));
  }

  function siteOf(rented: RentedNode): Site {
    const { name, size, node } = rented;
    const residents = bound.get(name) ?? [];
    const demands = residents.map(demandOf);
    const present = new Set(residents.map(daemonSetOf));
    const absent = daemons.filter(({ uid }) => !present.has(uid));
    const room = amountsOf(node?.status?.allocatable, roomOf(size));
    const labels = { ...labelsOfNewNode(name), ...node?.metadata.labels, ...observed.labels };
    const ownTaints = lastingTaints(rented, now).filter((taint) => !commonTexts.has(taintText(taint)));
    const work = residents.filter(isWork);
    return {
      ...rented,
      ready: !!node && isReady(node),
      work,
      busy: work.length > 0,
      movers: demands.filter(({ pod }) => isMadeAgain(pod)),
      cordoned: node?.spec?.unschedulable ?? false,
      ownTaints,
      newBin(those: Demand[] = demands) {
        const bin = new Bin(name, room, labels, [...common, ...ownTaints]);
        for (const demand of those) bin.add(demand);
        return bin.reserve(absent);
      },
    };
  }

  const sites = nodes.filter(({ state }) => state !== 'Leaving').map(siteOf);
  const labels = { ...labelsOfNewNode(UNNAMED), ...observed.labels };
  const newBin = (size: Size) => new Bin(UNNAMED, roomOf(size), labels, common).reserve(daemons);
  return { now, catalog: new Catalog(observed), pending, strays, sites, siteOf, newBin };
}

function flawFinder({ volumeClaims }: Observed): (pod: Pod) => Why | undefined {
  const usable =
    volumeClaims &&
    new Set(
      volumeClaims
        .filter(({ spec }) => spec.volumeName || spec.storageClassName)
        .map(({ metadata }) => keyText(metadata)),
    );
  return ({ metadata: { namespace }, spec }) => {
    const resource = specialResourceOf(spec);
    if (resource) return why.specialResource(resource);
    const claim = spec.volumes
      ?.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? [])
      .find((name) => usable?.has(keyText({ namespace, name })) === false);
    return claim ? why.volume(claim) : undefined;
  };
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

/** A pod that is ending has its successor already, except in a StatefulSet, which waits for it to be gone. */
function isMadeAgain(pod: Pod): boolean {
  const owner = pod.metadata.ownerReferences?.find(({ controller }) => controller);
  return isWork(pod) && !!owner && (!pod.metadata.deletionTimestamp || owner.kind === 'StatefulSet');
}

function unschedulableSince({ metadata, status }: Pod): number | undefined {
  const mark = status?.conditions?.find((each) => each.type === 'PodScheduled' && each.status === 'False');
  return mark && Date.parse(mark.lastTransitionTime ?? metadata.creationTimestamp);
}

const isBinding = ({ effect }: Taint) => effect !== 'PreferNoSchedule';

function lastingTaints({ state, node }: RentedNode, now: number): Taint[] {
  if (!node) return [];
  const passing =
    state === 'Coming' || isReady(node) || now - Date.parse(node.metadata.creationTimestamp) < STARTING_MS;
  return (node.spec?.taints ?? []).filter(
    (taint) => isBinding(taint) && !(passing && taint.key === NOT_READY),
  );
}

export function compare(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

import type { Labels, PodAffinityTerm, PodSpec } from '../kubernetes.ts';
import { type Amounts, isSidecar, requestsOf } from './amounts.ts';
import { HOSTNAME, selects } from './selectors.ts';

const NAMESPACE_NAME = 'kubernetes.io/metadata.name';

/** The pods that an affinity term or a spread constraint speaks of. */
export type Group = (demand: Demand) => boolean;

export interface HostPort {
  port: string;
  /** Undefined for every address. */
  address: string | undefined;
}

/** What a pod asks of its node. */
export interface Demand {
  namespace: string;
  labels: Labels;
  spec: PodSpec;
  requests: Amounts;
  ports: HostPort[];
  /** Topology keys, without which a node is not considered. */
  nodeLabels: string[];
  joins: Group[];
  avoids: Group[];
  spreads: { group: Group; maxSkew: number; minDomains: number }[];
}

export type DemandReader = (namespace: string, labels: Labels | undefined, spec: PodSpec) => Demand;

/** Equal terms read by one reader give the same Group, so a node counts its members once for all replicas. */
export function demandReader(): DemandReader {
  const known = new Map<string, Group>();
  return (namespace, labels = {}, spec) => {
    const groupOf = (term: PodAffinityTerm): Group => {
      const key = JSON.stringify([namespace, term]);
      const group = known.get(key) ?? newGroup(namespace, term);
      known.set(key, group);
      return group;
    };
    const joins = spec.affinity?.podAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
    const avoids = spec.affinity?.podAntiAffinity?.requiredDuringSchedulingIgnoredDuringExecution ?? [];
    const spreads = (spec.topologySpreadConstraints ?? []).filter(
      ({ whenUnsatisfiable }) => whenUnsatisfiable === 'DoNotSchedule',
    );
    return {
      namespace,
      labels,
      spec,
      requests: requestsOf(spec),
      ports: hostPortsOf(spec),
      nodeLabels: [...joins, ...spreads].map(({ topologyKey }) => topologyKey),
      joins: joins.filter(isPerNode).map(groupOf),
      avoids: avoids.filter(isPerNode).map(groupOf),
      spreads: spreads
        .filter(isPerNode)
        .map((term) => ({ group: groupOf(term), maxSkew: term.maxSkew, minDomains: term.minDomains ?? 1 })),
    };
  };
}

function isPerNode({ topologyKey }: PodAffinityTerm): boolean {
  return topologyKey === HOSTNAME;
}

function newGroup(
  own: string,
  { labelSelector, namespaces = [], namespaceSelector }: PodAffinityTerm,
): Group {
  if (!labelSelector) return () => false;
  const listed = namespaces.length > 0 || namespaceSelector ? namespaces : [own];
  // A namespace's name is the only label of it that we know. Any other is taken to match.
  const name = namespaceSelector?.matchLabels?.[NAMESPACE_NAME];
  const byName = namespaceSelector && {
    matchLabels: name ? { [NAMESPACE_NAME]: name } : {},
    matchExpressions: namespaceSelector.matchExpressions?.filter(({ key }) => key === NAMESPACE_NAME),
  };
  return ({ namespace, labels }) =>
    (listed.includes(namespace) || (!!byName && selects(byName, { [NAMESPACE_NAME]: namespace }))) &&
    selects(labelSelector, labels);
}

function hostPortsOf({ containers, initContainers = [], hostNetwork }: PodSpec): HostPort[] {
  return [...containers, ...initContainers.filter(isSidecar)]
    .flatMap(({ ports = [] }) => ports)
    .flatMap(({ containerPort, hostPort, hostIP, protocol = 'TCP' }) => {
      const port = hostNetwork ? containerPort : hostPort;
      return port ? { port: `${port}/${protocol}`, address: hostIP === '0.0.0.0' ? undefined : hostIP } : [];
    });
}

/** Whether two replicas of a pod can be on one node. */
export function canShare(demand: Demand): boolean {
  return demand.ports.length === 0 && !demand.avoids.some((group) => group(demand));
}

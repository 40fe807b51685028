import { Controller } from '../../control/controller.ts';
import type { Runtime } from '../../control/runtime.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { GatewayAPI } from '../../kinds/gateway.ts';
import { DispatcherTLS, Exposure, IngressProxy } from '../../kinds/ingress.ts';
import type { Draft, Kind, Resource } from '../../kinds/kind.ts';
import { GROUP, REPLICA_LABEL, replicaOf, SESSION_ANNOTATION } from '../../kinds/names.ts';
import { Pds, Plc, Relay } from '../../kinds/network.ts';
import { ClusterLink, Node, NodeClaim } from '../../kinds/node.ts';
import { Bidder, GuestControlPlane } from '../../kinds/parties.ts';
import { SshServer } from '../../kinds/ssh-server.ts';
import { readsOf, type Store } from '../../store/store.ts';

const WRITE = { manager: `${GROUP}/placement` };

/** The kinds that are tied to a host and that a person may write straight to the API server. */
const DECLARED: Kind[] = [
  Plc,
  Pds,
  Relay,
  IngressProxy,
  DispatcherTLS,
  Exposure,
  GuestControlPlane,
  Bidder,
  GatewayAPI,
  SshServer,
  Cluster,
  Node,
  NodeClaim,
  ClusterLink,
];

/** What decides where an object of any kind belongs. */
type Placed = Draft<{ spec?: { clusterRef?: { name: string }; componentRef?: { kind: string } } }>;

/** Whether it stands for something that only one host has: data, guests, a control plane or a client's connection. */
export function isTied(kind: string, { metadata, spec }: Placed): boolean {
  switch (kind) {
    case 'ComputeContract':
      return metadata.annotations?.[SESSION_ANNOTATION] !== undefined;
    case 'Infra':
      return spec?.clusterRef !== undefined;
    case 'Exposure':
      return spec?.componentRef?.kind !== 'Requester';
    default:
      return !['Requester', 'EphemeralInfra', 'Event', 'Namespace'].includes(kind);
  }
}

/** What belongs to a cluster is where the cluster is. Undefined while that has no place yet. */
async function placeOf(
  store: Store,
  { metadata, spec }: Placed,
  otherwise: string,
): Promise<string | undefined> {
  const name = spec?.clusterRef?.name;
  const cluster = name && (await store.get(Cluster, { namespace: metadata.namespace, name }));
  return cluster ? replicaOf(cluster) : otherwise;
}

/** A store that ties what is made through it to this replica, unless the writer names another. */
export function placing(store: Store, replica: string): Store {
  async function labelled<D extends Draft<unknown>>(kind: Kind, draft: D, isNew: boolean): Promise<D> {
    if (!isTied(kind.kind, draft) || replicaOf(draft)) return draft;
    const found = isNew ? undefined : await store.get(kind, draft.metadata);
    const place = found ? replicaOf(found) : await placeOf(store, draft, replica);
    if (!place) return draft;
    const labels = { ...draft.metadata.labels, [REPLICA_LABEL]: place };
    return { ...draft, metadata: { ...draft.metadata, labels } };
  }

  return {
    ...readsOf(store),
    create: async (kind, draft, options) => store.create(kind, await labelled(kind, draft, true), options),
    apply: async (kind, draft, options) =>
      store.apply(kind, options.subresource ? draft : await labelled(kind, draft, false), options),
    update: async (kind, object, options) =>
      store.update(kind, options.subresource ? object : await labelled(kind, object, false), options),
    patch: store.patch.bind(store),
    delete: store.delete.bind(store),
  };
}

/** Ties each object that was written straight to the API server to a replica: `host`, unless its cluster says otherwise. */
export function placers(runtime: Runtime, host: () => string): Controller<Resource>[] {
  const { store } = runtime;
  const placer = (kind: Kind) =>
    new Controller(runtime, kind, {
      name: 'placement',
      selector: { labels: `!${REPLICA_LABEL}` },
      async reconcile(object) {
        if (replicaOf(object) || !isTied(kind.kind, object)) return;
        const place = await placeOf(store, object, host());
        if (!place) return { after: 100 };
        const { resourceVersion } = object.metadata;
        const patch = { metadata: { resourceVersion, labels: { [REPLICA_LABEL]: place } } };
        await store.patch(kind, object.metadata, patch, WRITE);
      },
    });
  return DECLARED.map(placer);
}

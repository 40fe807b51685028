import type { Duplex } from 'node:stream';
import type { Cluster } from '../kinds/cluster.ts';
import type { SecretRef } from '../kinds/fields.ts';
import type { Store } from '../store/store.ts';
import type { Pod } from './kubernetes.ts';

/** A cluster's own Kubernetes, while it is serving. */
export interface Tenant {
  /** Its API, as an administrator. An object that has no namespace has the namespace ''. */
  store: Store;
  /** Where the vault has the certificate of its CA. */
  caRef: SecretRef;
  /** Asks its Eviction API to end a pod. Resolves to the refusal, if there is one. */
  evict(pod: Pod, gracePeriodSeconds: number): Promise<string | undefined>;
  /** A new connection to its API server, for a node. TLS is the caller's. */
  dial(): Promise<Duplex>;
}

/** What the control planes need from the side that looks after nodes. */
export interface NodeSide {
  /** Called when the API server is ready, also after a daemon restart. Resolves to the function that undoes it. */
  attach(cluster: Cluster, tenant: Tenant): Promise<() => Promise<void>>;
  /** A stream to an address that the API server dials. Undefined if the address is not inside the cluster. */
  dial(cluster: Cluster, address: string, port: number): Promise<Duplex> | undefined;
  /** What is still rented for the cluster, in words, if anything is. Its deletion waits for that. */
  remainsOf(cluster: Cluster): string | undefined;
  /** Calls back with a cluster's key whenever `remainsOf` may have changed. */
  onChange(listener: (cluster: { namespace: string; name: string }) => void): void;
}

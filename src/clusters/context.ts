import type { Cache } from '../control/cache.ts';
import type { Runtime } from '../control/runtime.ts';
import type { Cluster } from '../kinds/cluster.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isOwnedBy, type Key, type Resource } from '../kinds/kind.ts';
import type { Node } from '../kinds/node.ts';
import type { RequesterInstance } from '../requester/requester.ts';
import type { Vault } from '../vault/vault.ts';
import type { TenantView } from './tenant-view.ts';

/** What the controllers that look after nodes share. */
export interface NodeContext {
  runtime: Runtime;
  vault: Vault;
  /** The workspace's Requester. Rejects, saying why, if none runs. */
  requesterOf(workspace: string): Promise<Pick<RequesterInstance, 'dial' | 'offers'>>;
  /** The cluster's own Kubernetes, while it serves. */
  viewOf(cluster: Key): TenantView | undefined;
  /** The contracts of nodes. */
  contracts: Cache<ComputeContract>;
  /** The contracts under which a node's machine may still be running. */
  rentalsOf(node: Key): ComputeContract[];
}

export type OfCluster = Resource & { spec: { clusterRef: { name: string } } };

export function clusterKeyOf({ metadata, spec }: OfCluster): Key {
  return { namespace: metadata.namespace, name: spec.clusterRef.name };
}

/** Such a node keeps its machine, and its place in the cluster, even while it has no claim. */
export function isInService(node: Node | undefined): boolean {
  return !!node?.status.receipt && !node.status.ending && !node.metadata.deletionTimestamp;
}

/** When a node's contract ends, once it has one. */
export function expiryOf({ rentalsOf }: NodeContext, node: Key): number | undefined {
  const { expiresAt } = rentalsOf(node)[0]?.status ?? {};
  return expiresAt === undefined ? undefined : Date.parse(expiresAt);
}

/** Whether the cluster still wants what was made for it. Another cluster of the same name does not. */
export function isWantedBy(cluster: Cluster | undefined, object: OfCluster): cluster is Cluster {
  if (!cluster || cluster.metadata.deletionTimestamp || !cluster.spec.running) return false;
  return !object.metadata.ownerReferences?.length || isOwnedBy(object, cluster);
}

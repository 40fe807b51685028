import { join } from 'node:path';
import { Cluster } from '../kinds/cluster.ts';
import { GatewayAPI } from '../kinds/gateway.ts';
import type { Key } from '../kinds/kind.ts';
import { MEMBER_WORKSPACE_PATTERN } from '../kinds/names.ts';
import type { Store } from '../store/store.ts';

/** The image archives that a cluster's nodes load: its own, and for a gateway's member those of the operator. */
export async function archivesFor(store: Store, cluster: Key, imagesDir: string): Promise<string[]> {
  const own = (await store.get(Cluster, cluster))?.spec.preload ?? [];
  const gateways = MEMBER_WORKSPACE_PATTERN.test(cluster.namespace)
    ? (await store.list(GatewayAPI)).items
    : [];
  return [
    ...own.map(({ sha256 }) => join(imagesDir, `${sha256}.tar`)),
    ...gateways.flatMap(({ spec }) => spec.preload ?? []),
  ];
}

import { shortHash } from '../host/hash.ts';
import type { Key } from '../kinds/kind.ts';
import { GROUP } from '../kinds/names.ts';

/** On a cluster's Node records, its claims and its Infra. */
export const CLUSTER_LABEL = `infra.${GROUP}/cluster`;

/** A node's name is also a label's value and a host name, so with its number it must fit in 63 characters. */
const LONGEST_STEM = 50;

function stemOf({ name }: Key): string {
  return name.length <= LONGEST_STEM ? name : name.slice(0, LONGEST_STEM - 12) + shortHash(name, 12);
}

export const labelsFor = (cluster: Key) => ({ [CLUSTER_LABEL]: stemOf(cluster) });

export const selectorFor = (cluster: Key) => ({
  namespace: cluster.namespace,
  labels: `${CLUSTER_LABEL}=${stemOf(cluster)}`,
});

export const nodeName = (cluster: Key, number: number) => `${stemOf(cluster)}-node${number}`;

/** Whether the name is of the kind that Tender gives this cluster's nodes. */
export function isNodeName(cluster: Key, name: string): boolean {
  return name.replace(/\d+$/, '') === `${stemOf(cluster)}-node` && /\d$/.test(name);
}

export const linkKey = ({ namespace, name }: Key): Key => ({ namespace, name: `${name}-apiserver` });

/** The one Infra that holds an entry for each of the cluster's claims. */
export function infraKey({ namespace, name }: Key): Key {
  return { namespace, name: `nodes-${shortHash(`${namespace}/${name}`, 20)}` };
}

export const entryName = (claimUid: string) => `node-${shortHash(claimUid, 12)}`;

export const bundleRef = (contract: string) => ({ path: `contracts/${contract}/bundle`, key: 'bundle' });

export const tokenRef = (cluster: Key, node: string) => ({ path: `clusters/${cluster.name}/tokens/${node}` });

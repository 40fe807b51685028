import { shortHash } from '../host/hash.ts';
import { CLUSTER_LABEL } from '../infra/names.ts';
import type { Key } from '../kinds/kind.ts';

export const labelsFor = (cluster: Key) => ({ [CLUSTER_LABEL]: cluster.name });

export const selectorFor = ({ namespace, name }: Key) => ({ namespace, labels: `${CLUSTER_LABEL}=${name}` });

export const nodeName = (cluster: Key, number: number) => `${cluster.name}-node${number}`;

/** Whether the name is of the kind that Tender gives this cluster's nodes. */
export function isNodeName(cluster: Key, name: string): boolean {
  return name.replace(/\d+$/, '') === `${cluster.name}-node` && /\d$/.test(name);
}

export const linkKey = ({ namespace, name }: Key): Key => ({ namespace, name: `${name}-apiserver` });

/** The one Infra that holds an entry for each of the cluster's claims. */
export function infraKey({ namespace, name }: Key): Key {
  return { namespace, name: `nodes-${shortHash(`${namespace}/${name}`, 20)}` };
}

export const entryName = (claimUid: string) => `node-${shortHash(claimUid, 12)}`;

export const bundleRef = (contract: string) => ({ path: `contracts/${contract}/bundle`, key: 'bundle' });

export const tokenRef = (cluster: Key, node: string) => ({ path: `clusters/${cluster.name}/tokens/${node}` });

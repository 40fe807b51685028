// Addresses inside a cluster. Every cluster has the same ones, since none of them leaves its nodes and its switch.

export const SERVICE_CIDR = '10.96.0.0/16';
export const PODS_CIDR = '10.244.0.0/16';
export const NODES_CIDR = '10.254.0.0/24';

/** The `kubernetes` Service. */
export const APISERVER = { address: '10.96.0.1', port: 443 } as const;

/** On every node this address is the node itself, where it serves DNS and leads `apiserverPort` into its link. */
export const THIS_NODE = { address: '10.254.1.1', apiserverPort: 10_241 } as const;

export const CLUSTER_DOMAIN = 'cluster.local';

export const KUBELET_PORT = 10_250;

export const MAX_SLOT = 254;

/** Each node has a subnet of one /16. */
export const MAX_NODES = 250;

export const nodeAddress = (slot: number) => `10.254.0.${slot}`;
export const podCidr = (slot: number) => `10.244.${slot}.0/24`;

/** The slot of the node that has an address, as its own or as one of its pods'. */
export function slotOf([a, b, c, d]: Iterable<number>): number | undefined {
  if (a !== 10) return undefined;
  return b === 244 ? c : b === 254 && c === 0 ? d : undefined;
}

export function isClusterAddress(address: string): boolean {
  return /^10\.(96|244|254)\.\d+\.\d+$/.test(address);
}

/** A node's name, `CLUSTER-node` and up to six digits, must fit the 63 characters of a label. */
export const MAX_CLUSTER_NAME = 52;

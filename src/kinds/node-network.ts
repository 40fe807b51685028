// Addresses inside a cluster. Every cluster has the same ones, since none of them leaves its nodes.

export const SERVICE_CIDR = '10.96.0.0/16';

/** The `kubernetes` Service. On each node it leads into the link, for the kubelet and for pods alike. */
export const APISERVER = { address: '10.96.0.1', port: 443 } as const;

export const KUBELET_PORT = 10_250;

export const MAX_SLOT = 254;

/** Each node has a subnet of one /16. */
export const MAX_NODES = 250;

export const nodeAddress = (slot: number) => `10.254.0.${slot}`;
export const podCidr = (slot: number) => `10.244.${slot}.0/24`;

export function isClusterAddress(address: string): boolean {
  return /^10\.(96|244|254)\.\d+\.\d+$/.test(address);
}

/** A node's name, `CLUSTER-node` and up to six digits, must fit the 63 characters of a label. */
export const MAX_CLUSTER_NAME = 52;

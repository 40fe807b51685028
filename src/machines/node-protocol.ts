// What a cluster and the agent of one of its nodes agree on.

/** On the guest's loopback. The cluster dials it, and the node opens streams back over that connection. */
export const LINK_PORT = 10_240;

export const NODE_IDENTITY_FILE = '/etc/tender/node.json';

export interface NodeIdentity {
  name: string;
  /** Decides the node's address and those of its pods. */
  slot: number;
  /** The cluster's certificate authority, in PEM. */
  ca: string;
  /** A bootstrap token. */
  token: string;
}

/** The streams that a node can open. Asking for an image past the last one is refused. */
export const APISERVER_TARGET = 'apiserver';
export const imageTarget = (index: number) => `image ${index}`;
/** Carries the node's IPv4 packets to and from its cluster's switch. */
export const PACKETS_TARGET = 'packets';

/** The stream that a cluster can open: a TCP connection to the node, or to one of its pods. */
export const dialTarget = (address: string, port: number) => `tcp ${address}:${port}`;

export function parseDialTarget(target: string): { address: string; port: number } | undefined {
  const [, address, port] = /^tcp (\d+\.\d+\.\d+\.\d+):(\d+)$/.exec(target) ?? [];
  return address && Number(port) <= 65_535 ? { address, port: Number(port) } : undefined;
}

/** Where a node guest has its programs, whichever driver runs it. */
export const NODE_BIN = '/opt/node/bin';

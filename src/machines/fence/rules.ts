import { readFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { formatRange, parseRange, tidy } from './ranges.ts';

/** Every guest has this network to itself. `address` is a VM's: slirp4netns gives a namespace 10.0.2.100. */
export const GUEST_NETWORK = { address: '10.0.2.15', prefix: 24, gateway: '10.0.2.2', dns: '10.0.2.3' };

/** No operator can open these: slirp takes them to the host's loopback, or serves them itself. */
export const CLOSED = ['0.0.0.0/8', '10.0.2.0/24', '127.0.0.0/8', '224.0.0.0/3'];

/** What is not the public internet, beside `CLOSED`. */
export const SPECIAL = [
  '10.0.0.0/8',
  '100.64.0.0/10',
  // Azure's hosts serve their VMs' configuration at this public address.
  '168.63.129.16/32',
  '169.254.0.0/16',
  '172.16.0.0/12',
  '192.0.0.0/24',
  '192.0.2.0/24',
  '192.88.99.0/24',
  '192.168.0.0/16',
  '198.18.0.0/15',
  '198.51.100.0/24',
  '203.0.113.0/24',
];

/** A wider route with no gateway is a VPN's or a modem's way to the internet, not a LAN. */
export const WIDEST_LAN = 8;

/** In CIDR notation. `allow` wins over `deny`, except within `CLOSED`. */
export interface FenceRules {
  allow: string[];
  deny: string[];
}

/** The rules for this host as it is now. Throws `Invalid` if `allow` holds anything but IPv4 ranges. */
export function fenceRules(allow: string[] = []): FenceRules {
  return { allow: normalise(allow), deny: normalise([...CLOSED, ...SPECIAL, ...hostRanges()]) };
}

export function normalise(cidrs: string[]): string[] {
  return tidy(cidrs.map(parseRange)).map(formatRange);
}

/** The host's own addresses, and the subnets that it is on. */
function hostRanges(): string[] {
  const subnets = Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .flatMap(({ family, cidr }) => (family === 'IPv4' && cidr ? cidr : []));
  // Node leaves out interfaces with no carrier, whose addresses still answer, and knows nothing of routes.
  const routes = process.platform === 'linux' ? directRoutes(readFileSync('/proc/net/fib_trie', 'utf8')) : [];
  return [...subnets, ...routes].filter((cidr) => parseRange(cidr).prefix >= WIDEST_LAN);
}

/** Those routes of every table that lead to the host itself or to a link. */
function directRoutes(trie: string): string[] {
  return trie.split('|-- ').flatMap((leaf) => {
    const [address] = leaf.split('\n', 1);
    return [...leaf.matchAll(/^ *(\/\d+) (?:host|link) /gm)].map(([, prefix]) => `${address}${prefix}`);
  });
}

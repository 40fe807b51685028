import { Readable } from 'node:stream';
import {
  APISERVER,
  nodeAddress,
  NODES_CIDR,
  podCidr,
  PODS_CIDR,
  SERVICE_CIDR,
  THIS_NODE,
} from '../../../kinds/node-network.ts';
import { PACKETS_TARGET } from '../../node-protocol.ts';
import type { Link } from './link.ts';
import { run } from './programs.ts';
import { Tun } from './tun.ts';

const INTERFACE = 'cluster';

/** Each packet passes through two agents and a daemon, so few and large is fast. TCP finds smaller ones for the internet. */
const MTU = 65_000;

const RANGES = [PODS_CIDR, NODES_CIDR, SERVICE_CIDR];

const TO_APISERVER = `ip daddr ${APISERVER.address} tcp dport ${APISERVER.port} dnat to ${THIS_NODE.address}:${THIS_NODE.apiserverPort}`;

// The `kubernetes` Service works before kube-proxy does. A packet for any other that kube-proxy does not know yet
// is dropped before the kernel remembers its connection, so that the retry is judged afresh.
const RULES = `table ip tender {
  chain arriving { type nat hook prerouting priority -101; ${TO_APISERVER}; }
  chain own { type nat hook output priority -101; ${TO_APISERVER}; }
  chain early { type filter hook postrouting priority 0; ip daddr ${SERVICE_CIDR} drop; }
}
`;

/** Pods are routed and not bridged, so that kube-proxy sees all their packets with no further module in the kernel. */
export function podNetwork(slot: number) {
  const ipam = { type: 'host-local', ranges: [[{ subnet: podCidr(slot) }]], routes: [{ dst: '0.0.0.0/0' }] };
  return { cniVersion: '0.4.0', name: 'pods', plugins: [{ type: 'ptp', mtu: MTU, ipam }] };
}

/** Gives the node its addresses, and routes the rest of the cluster into the link. */
export async function startNetwork(link: Link, slot: number): Promise<void> {
  const script = (lines: string[]) => Readable.from([`${lines.join('\n')}\n`]);
  const [tun] = await Promise.all([Tun.open(INTERFACE), run('nft', ['--file', '-'], script([RULES]))]);
  const commands = [
    `address add ${THIS_NODE.address}/32 dev lo`,
    `address add ${nodeAddress(slot)}/32 dev ${INTERFACE}`,
    `link set ${INTERFACE} mtu ${MTU} up`,
    `route add unreachable ${podCidr(slot)}`,
    ...RANGES.map((range) => `route add ${range} dev ${INTERFACE}`),
  ];
  await run('ip', ['-batch', '-'], script(commands));
  void keepPlugged(link, tun);
}

/** A cluster from an older Tender has no switch, and refuses the stream. */
async function keepPlugged(link: Link, tun: Tun): Promise<never> {
  for (;;) {
    const mux = await link.up();
    await mux.open(PACKETS_TARGET).then(
      (stream) => tun.carry(stream),
      () => mux.closed,
    );
  }
}

// kube-proxy and CoreDNS are programs of the node and not pods, so they need no image and never keep a node rented.
import { readFileSync } from 'node:fs';
import { delay, SECOND, systemClock } from '../../../host/clock.ts';
import { CLUSTER_DOMAIN, nodeAddress, PODS_CIDR, THIS_NODE } from '../../../kinds/node-network.ts';
import type { NodeIdentity } from '../../node-protocol.ts';
import { connectTcp } from '../connections.ts';
import { writeKubeconfig } from './kubeconfig.ts';
import { keepRunning, writePrivate } from './programs.ts';

/** A node with no DNS is still better than none. */
const DNS_PATIENCE = 30 * SECOND;

export function startKubeProxy({ name, slot }: NodeIdentity): void {
  void keepRunning('kube-proxy', [
    `--kubeconfig=${writeKubeconfig('kube-proxy', THIS_NODE.address)}`,
    `--hostname-override=${name}`,
    `--bind-address=${nodeAddress(slot)}`,
    `--cluster-cidr=${PODS_CIDR}`,
    '--proxy-mode=nftables',
    // These would be set for the whole kernel, which a namespace guest shares with its host.
    '--conntrack-max-per-core=0',
    '--conntrack-tcp-timeout-established=0',
    '--conntrack-tcp-timeout-close-wait=0',
    '--oom-score-adj=0',
  ]);
}

/** Resolves once it answers, which it does only when it knows the cluster's Services. */
export async function startDns(): Promise<void> {
  const hasUpstream = /^nameserver/m.test(readFileSync('/etc/resolv.conf', 'utf8'));
  const corefile = `. {
  bind ${THIS_NODE.address}
  errors
  kubernetes ${CLUSTER_DOMAIN} in-addr.arpa {
    kubeconfig ${writeKubeconfig('coredns', THIS_NODE.address)} node
    pods insecure
    fallthrough in-addr.arpa
  }
  ${hasUpstream ? 'forward . /etc/resolv.conf' : ''}
  loadbalance
}
`;
  void keepRunning('coredns', ['-conf', writePrivate('/etc/coredns/Corefile', corefile)]);
  for (const deadline = performance.now() + DNS_PATIENCE; performance.now() < deadline;) {
    const socket = await connectTcp(THIS_NODE.address, 53).catch(() => undefined);
    if (socket) return void socket.destroy();
    await delay(systemClock, 25);
  }
}

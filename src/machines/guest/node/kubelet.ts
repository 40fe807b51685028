import { CLUSTER_DOMAIN, KUBELET_PORT, nodeAddress, THIS_NODE } from '../../../kinds/node-network.ts';
import { MAX_PODS, RESERVED } from '../../../kinds/node-resources.ts';
import type { NodeIdentity } from '../../node-protocol.ts';
import { CONTAINERD_SOCKET } from './containerd.ts';
import { CA_FILE } from './kubeconfig.ts';
import { keepRunning, writePrivate } from './programs.ts';

/** Pods are evicted when less than this much memory or disk is left. It is part of what is reserved. */
const MARGIN = 64 * 1024 * 1024;

const CONFIG = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  port: KUBELET_PORT,
  healthzPort: 0,
  authentication: {
    anonymous: { enabled: false },
    webhook: { enabled: true },
    x509: { clientCAFile: CA_FILE },
  },
  authorization: { mode: 'Webhook' },
  rotateCertificates: true,
  serverTLSBootstrap: true,
  containerRuntimeEndpoint: `unix://${CONTAINERD_SOCKET}`,
  cgroupDriver: 'cgroupfs',
  failSwapOn: false,
  oomScoreAdj: 0,
  makeIPTablesUtilChains: false,
  hairpinMode: 'none',
  clusterDNS: [THIS_NODE.address],
  clusterDomain: CLUSTER_DOMAIN,
  maxPods: MAX_PODS,
  kubeReserved: {
    cpu: `${RESERVED.millicores}m`,
    memory: `${RESERVED.mem - MARGIN}`,
    'ephemeral-storage': `${RESERVED.disk - MARGIN}`,
  },
  evictionHard: { 'memory.available': `${MARGIN}`, 'nodefs.available': `${MARGIN}` },
  // A preloaded image that was collected could not be pulled again.
  imageGCHighThresholdPercent: 100,
};

export function startKubelet({ name, slot }: NodeIdentity, kubeconfig: string): void {
  void keepRunning('kubelet', [
    `--config=${writePrivate('/etc/kubernetes/kubelet.json', JSON.stringify(CONFIG))}`,
    `--kubeconfig=${kubeconfig}`,
    `--hostname-override=${name}`,
    `--node-ip=${nodeAddress(slot)}`,
  ]);
}

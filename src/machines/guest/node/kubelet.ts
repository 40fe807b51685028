import { APISERVER, KUBELET_PORT, nodeAddress } from '../../../kinds/node-network.ts';
import { MAX_PODS, RESERVED } from '../../../kinds/node-resources.ts';
import type { NodeIdentity } from '../../node-protocol.ts';
import { CONTAINERD_SOCKET } from './containerd.ts';
import { keepRunning, writePrivate } from './programs.ts';

const CA_FILE = '/etc/kubernetes/ca.crt';
const FIRST_CREDENTIAL = '/etc/kubernetes/kubelet.pem';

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

const KUBECONFIG = {
  apiVersion: 'v1',
  kind: 'Config',
  clusters: [
    {
      name: 'node',
      cluster: { server: `https://${APISERVER.address}:${APISERVER.port}`, 'certificate-authority': CA_FILE },
    },
  ],
  users: [{ name: 'node', user: { 'client-certificate': FIRST_CREDENTIAL, 'client-key': FIRST_CREDENTIAL } }],
  contexts: [{ name: 'node', context: { cluster: 'node', user: 'node' } }],
  'current-context': 'node',
};

/** `credential` is a client certificate with its key. The kubelet renews it from then on. */
export function startKubelet({ name, slot, ca }: NodeIdentity, credential: string): void {
  writePrivate(CA_FILE, ca);
  writePrivate(FIRST_CREDENTIAL, credential);
  void keepRunning('kubelet', [
    `--config=${writePrivate('/etc/kubernetes/kubelet.json', JSON.stringify(CONFIG))}`,
    `--kubeconfig=${writePrivate('/etc/kubernetes/kubeconfig', JSON.stringify(KUBECONFIG))}`,
    `--hostname-override=${name}`,
    `--node-ip=${nodeAddress(slot)}`,
  ]);
}

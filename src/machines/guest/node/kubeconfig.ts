import { symlinkSync } from 'node:fs';
import { APISERVER, THIS_NODE } from '../../../kinds/node-network.ts';
import { writePrivate } from './programs.ts';

export const CA_FILE = '/etc/kubernetes/ca.crt';
/** The link that the kubelet moves when it renews its certificate. The other programs read it again by themselves. */
const CREDENTIAL_FILE = '/var/lib/kubelet/pki/kubelet-client-current.pem';

/** `credential` is the node's client certificate with its key. */
export function storeCredentials(ca: string, credential: string): void {
  writePrivate(CA_FILE, ca);
  symlinkSync(writePrivate(CREDENTIAL_FILE.replace('current', 'first'), credential), CREDENTIAL_FILE);
}

/** Writes a kubeconfig that acts as the node, through the listener at `address`, and returns its path. */
export function writeKubeconfig(program: string, address: string): string {
  const cluster = {
    server: `https://${address}:${THIS_NODE.apiserverPort}`,
    'tls-server-name': APISERVER.address,
    'certificate-authority': CA_FILE,
  };
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'node', cluster }],
    users: [{ name: 'node', user: { 'client-certificate': CREDENTIAL_FILE, 'client-key': CREDENTIAL_FILE } }],
    contexts: [{ name: 'node', context: { cluster: 'node', user: 'node' } }],
    'current-context': 'node',
  };
  return writePrivate(`/etc/kubernetes/${program}.kubeconfig`, JSON.stringify(config));
}

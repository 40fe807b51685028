// The node agent. It joins the guest to a cluster that it can reach only over the link.
import { readFileSync, writeFileSync } from 'node:fs';
import { THIS_NODE } from '../../../kinds/node-network.ts';
import { APISERVER_TARGET, NODE_IDENTITY_FILE, type NodeIdentity } from '../../node-protocol.ts';
import { join, listenTcp } from '../connections.ts';
import { obtainCertificate } from './certificate.ts';
import { startContainerd } from './containerd.ts';
import { importImages } from './images.ts';
import { storeCredentials, writeKubeconfig } from './kubeconfig.ts';
import { startKubelet } from './kubelet.ts';
import { Link } from './link.ts';
import { startNetwork } from './network.ts';
import { run } from './programs.ts';
import { startDns, startKubeProxy } from './services.ts';

const LOOPBACK = '127.0.0.1';

export async function runNode(): Promise<void> {
  const identity = JSON.parse(readFileSync(NODE_IDENTITY_FILE, 'utf8')) as NodeIdentity;
  // User data starts as the first to be killed for memory. Pods must go before the node's own programs.
  writeFileSync('/proc/self/oom_score_adj', readFileSync('/proc/1/oom_score_adj'));
  const link = new Link(identity.slot);
  await link.listen();
  // The user data waits for this line.
  console.log('listening');

  const containerd = startContainerd(identity.slot);
  const images = importImages(link, containerd);
  const prepare = async () => {
    const [credential] = await Promise.all([
      obtainCertificate(link, identity),
      startNetwork(link, identity.slot).then(() => serveApiserver(link, THIS_NODE.address)),
      // Lets a pod ask for mount propagation. The host's mounts were cut off before.
      run('mount', ['--make-rshared', '/']),
      containerd,
    ]);
    storeCredentials(identity.ca, credential);
    // The kubelet starts meanwhile, and registers only once a pod would find its image and DNS.
    await serveApiserver(link, LOOPBACK, Promise.all([images, startDns()]));
    startKubelet(identity, writeKubeconfig('kubelet', LOOPBACK));
    startKubeProxy(identity);
  };
  await Promise.all([prepare(), images]);
  process.on('uncaughtException', (error) => console.error(error));
}

function serveApiserver(link: Link, address: string, gate: Promise<unknown> = Promise.resolve()) {
  return listenTcp(address, THIS_NODE.apiserverPort, (caller) => {
    gate
      .then(() => link.open(APISERVER_TARGET))
      .then(
        (apiserver) => join(caller, apiserver),
        () => caller.destroy(),
      );
  });
}

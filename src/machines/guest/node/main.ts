// The node agent. It joins the guest to a cluster that it can reach only over the link.
import { readFileSync, writeFileSync } from 'node:fs';
import { APISERVER, nodeAddress } from '../../../kinds/node-network.ts';
import { APISERVER_TARGET, NODE_IDENTITY_FILE, type NodeIdentity } from '../../node-protocol.ts';
import { join, listenTcp } from '../connections.ts';
import { obtainCertificate } from './certificate.ts';
import { startContainerd } from './containerd.ts';
import { importImages } from './images.ts';
import { startKubelet } from './kubelet.ts';
import { Link } from './link.ts';
import { run } from './programs.ts';

export async function runNode(): Promise<void> {
  const identity = JSON.parse(readFileSync(NODE_IDENTITY_FILE, 'utf8')) as NodeIdentity;
  // User data starts as the first to be killed for memory. Pods must go before the node's own programs.
  writeFileSync('/proc/self/oom_score_adj', readFileSync('/proc/1/oom_score_adj'));
  const link = new Link();
  await link.listen();
  // The user data waits for this line.
  console.log('listening');

  const containerd = startContainerd(identity.slot);
  const images = importImages(link, containerd);
  const prepare = async () => {
    const [credential] = await Promise.all([
      obtainCertificate(link, identity),
      serveApiserver(link, identity.slot, images),
      // Lets a pod ask for mount propagation. The host's mounts were cut off before.
      run('mount', ['--make-rshared', '/']),
      containerd,
    ]);
    startKubelet(identity, credential);
  };
  await Promise.all([prepare(), images]);
  process.on('uncaughtException', (error) => console.error(error));
}

/** Connections wait for `images`, so the kubelet can start during the imports and still register after them. */
async function serveApiserver(link: Link, slot: number, images: Promise<void>): Promise<void> {
  const addresses = [nodeAddress(slot), APISERVER.address];
  await Promise.all(addresses.map((address) => run('ip', ['address', 'add', `${address}/32`, 'dev', 'lo'])));
  await listenTcp(APISERVER.address, APISERVER.port, (caller) => {
    images
      .then(() => link.open(APISERVER_TARGET))
      .then(
        (apiserver) => join(caller, apiserver),
        () => caller.destroy(),
      );
  });
}

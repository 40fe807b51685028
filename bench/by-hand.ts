// A control plane and a node from the same programs and flags, with no daemon, market, scaler, claim or tunnel.
import { type ChildProcess, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream, mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { Secret } from '../src/clusters/kubernetes.ts';
import { bind, openAsAdministrator } from '../src/clusters/plane/access.ts';
import { argumentsOf, type PlaneProgram, RUN, runFiles } from '../src/clusters/plane/configuration.ts';
import { identityOf } from '../src/clusters/plane/identity.ts';
import { installNodeServices } from '../src/clusters/plane/node-services.ts';
import { ServiceAccount } from '../src/clusters/plane/plane.ts';
import { keptPorts, LOOPBACK, urlAt } from '../src/clusters/plane/ports.ts';
import { ensureProgram } from '../src/host/install/ensure.ts';
import { GiB } from '../src/kinds/quantity.ts';
import { openChannel } from '../src/machines/channel.ts';
import { namespaceDriver } from '../src/machines/namespace/driver.ts';
import { LINK_PORT, NODE_USER_DATA, nodeBundle, serveNodeLink } from '../src/machines/node.ts';
import { LocalVault } from '../src/vault/local-vault.ts';

const [TOKEN_ID, TOKEN_SECRET] = ['abcdef', '0123456789abcdef'];

async function until(check: () => Promise<unknown>): Promise<void> {
  while (!(await check().catch(() => false))) await pause(40);
}

/** `ms` is from the start of etcd until a pod can be created. The certificates are made beforehand. */
export async function barePlane(parent: string) {
  const cwd = mkdtempSync(join(parent, 'plane-'));
  const identity = await identityOf(new LocalVault(join(cwd, 'vault')).workspace('bare'), 'bare', Date.now());
  const ports = await keptPorts(join(cwd, 'ports.json'), undefined);
  mkdirSync(join(cwd, RUN));
  for (const [name, text] of Object.entries(await runFiles(identity, ports, Date.now())))
    writeFileSync(join(cwd, RUN, name), text);
  const store = await openAsAdministrator(urlAt(ports.api), identity.ca, Date.now());

  const children: ChildProcess[] = [];
  async function start(...names: PlaneProgram[]): Promise<void> {
    for (const name of names) {
      // With no Tender to approve requests, Kubernetes does.
      const args = argumentsOf(name, ports).map((flag) => flag.replace(',-csrapproving', ''));
      children.push(spawn(await ensureProgram(name), args, { cwd, stdio: 'ignore' }));
    }
  }
  const began = performance.now();
  await start('etcd', 'kube-apiserver');
  await until(() => store.checkReady(AbortSignal.timeout(5000)).then(() => true));
  await start('kube-controller-manager', 'kube-scheduler');
  await until(() => store.get(ServiceAccount, { namespace: 'default', name: 'default' }));
  const ms = performance.now() - began;

  const bootstrappers = { kind: 'Group', name: 'system:bootstrappers' } as const;
  await bind(store, { name: 'ask' }, 'system:node-bootstrapper', bootstrappers);
  await bind(
    store,
    { name: 'get' },
    'system:certificates.k8s.io:certificatesigningrequests:nodeclient',
    bootstrappers,
  );
  await installNodeServices(store);
  const stringData = {
    'token-id': TOKEN_ID,
    'token-secret': TOKEN_SECRET,
    'usage-bootstrap-authentication': 'true',
  };
  const metadata = { namespace: 'kube-system', name: `bootstrap-token-${TOKEN_ID}` };
  await store.create(
    Secret,
    { metadata, type: 'bootstrap.kubernetes.io/token', stringData },
    { manager: 'bench' },
  );

  return {
    ms,
    store,
    /** Starts a node, and resolves to the function that ends it. */
    async join(name: string, image: string): Promise<() => Promise<void>> {
      const driver = namespaceDriver({ dir: join(cwd, 'machines') });
      const id = randomUUID();
      await driver.start({ id, hostname: name, flavor: 'node', cpus: 1, memBytes: GiB, diskBytes: 10 * GiB });
      const channel = await openChannel(await driver.connect(id), (call) => call.destroy());
      const bundle = nodeBundle({
        name,
        slot: 1,
        ca: identity.ca.cert,
        token: `${TOKEN_ID}.${TOKEN_SECRET}`,
      });
      const files = bundle.map(({ path, value }) => ({ path, content: value, mode: 0o600 }));
      await channel.provision({ hostname: name, userData: NODE_USER_DATA, files });
      await serveNodeLink(await channel.dial(LINK_PORT), {
        apiserver: async () =>
          connect({ host: LOOPBACK, port: ports.api, allowHalfOpen: true, noDelay: true }),
        images: [() => createReadStream(image)],
      });
      return () => driver.destroy(id);
    },
    async stop(): Promise<void> {
      store.close();
      await Promise.all(children.map((child) => child.kill('SIGKILL') && once(child, 'exit')));
    },
  };
}

// etcd and kube-apiserver with their default settings, on loopback.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { identityOf } from '../src/clusters/plane/identity.ts';
import { keptPorts, LOOPBACK, urlAt } from '../src/clusters/plane/ports.ts';
import { ensureProgram } from '../src/host/install/ensure.ts';
import { crdOf, CUSTOM_KINDS } from '../src/kinds/crd.ts';
import { API_VERSION } from '../src/kinds/names.ts';
import { issue } from '../src/vault/certificates.ts';
import { LocalVault } from '../src/vault/local-vault.ts';
import { call, type Endpoint } from './load.ts';
import { ENV } from './measure.ts';

/** `ms` is from the start of both until they are ready. The certificates come before that, and Tender's CRDs after. */
export async function bareApi(parent: string) {
  const cwd = mkdtempSync(join(parent, 'kube-'));
  const { ca } = await identityOf(new LocalVault(join(cwd, 'vault')).workspace('bare'), 'bare', Date.now());
  const uses = ['serverAuth' as const, 'clientAuth' as const];
  const admin = await issue(
    ca,
    { name: 'admin', group: 'system:masters', uses, hosts: [LOOPBACK] },
    Date.now(),
  );
  const tls = { ca: ca.cert, ...admin };
  for (const [name, pem] of Object.entries(tls)) writeFileSync(join(cwd, `${name}.pem`), pem);
  const ports = await keptPorts(join(cwd, 'ports.json'), undefined);
  const etcd = `http://${LOOPBACK}:${ports.etcd}`;
  const lines = new Map([
    [
      await ensureProgram('etcd'),
      `--listen-client-urls=${etcd} --advertise-client-urls=${etcd} --listen-peer-urls=http://${LOOPBACK}:${ports.etcdPeer}`,
    ],
    [
      await ensureProgram('kube-apiserver'),
      `--etcd-servers=${etcd} --bind-address=${LOOPBACK} --secure-port=${ports.api} --advertise-address=${LOOPBACK}
       --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 --tls-cert-file=cert.pem
       --tls-private-key-file=key.pem --client-ca-file=ca.pem --authorization-mode=RBAC --service-account-issuer=bench
       --service-account-key-file=cert.pem --service-account-signing-key-file=key.pem`,
    ],
  ]);

  const began = performance.now();
  const children = [...lines].map(([program, flags]) =>
    spawn(program, flags.split(/\s+/), { cwd, env: ENV, stdio: 'ignore' }),
  );
  const endpoint: Endpoint = {
    url: urlAt(ports.api),
    agent: new Agent({ ...tls, keepAlive: true }),
    headers: {},
  };
  async function until(path: string): Promise<void> {
    while (!(await call(endpoint, path).then(Boolean, () => false))) {
      if (performance.now() - began > 120_000) throw new Error(`kube-apiserver does not serve ${path}`);
      await pause(20);
    }
  }
  async function stop(): Promise<void> {
    endpoint.agent.destroy();
    await Promise.all(children.map((child) => child.kill('SIGKILL') && once(child, 'exit')));
  }

  try {
    await until('/readyz');
    const ms = performance.now() - began;
    for (const kind of CUSTOM_KINDS)
      await call(endpoint, '/apis/apiextensions.k8s.io/v1/customresourcedefinitions', crdOf(kind));
    for (const { plural } of CUSTOM_KINDS) await until(`/apis/${API_VERSION}/${plural}`);
    return { ms, endpoint, pids: children.map(({ pid = 0 }) => pid), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

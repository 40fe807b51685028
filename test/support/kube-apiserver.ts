import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { request } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { vi } from 'vitest';
import { identityOf } from '../../src/clusters/plane/identity.ts';
import { keptPorts, LOOPBACK, urlAt } from '../../src/clusters/plane/ports.ts';
import { ensureProgram } from '../../src/host/install/ensure.ts';
import { KubernetesStore } from '../../src/store/kubernetes-store.ts';
import { issue } from '../../src/vault/certificates.ts';

const PATIENT = { timeout: 120_000, interval: 50 };
const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

/**
 * A real etcd and kube-apiserver on loopback, with RBAC. The caller stops it.
 *
 *     const kube = await startKubeApiServer();
 *     await kube.apply(...objects);   // as its administrator; CRDs are served once this resolves
 *     await kube.collectGarbage();    // only if owners must take their dependents along
 *     await kube.stop();
 */
export async function startKubeApiServer() {
  const dir = mkdtempSync(join(tmpdir(), 'tender-kube-'));
  const ports = await keptPorts(join(dir, 'ports.json'), undefined);
  const url = urlAt(ports.api);
  const { ca } = await identityOf({ ensure: async (_, make) => make() }, '', Date.now());
  const certify = (name, group?) =>
    issue(ca, { name, group, uses: ['serverAuth', 'clientAuth'], hosts: [LOOPBACK] }, Date.now());
  const tls = { ca: ca.cert, ...(await certify('admin', 'system:masters')) };
  for (const [name, pem] of Object.entries(tls)) writeFileSync(join(dir, `${name}.pem`), pem);

  let written = 0;
  /** Writes a kubeconfig in `dir`, and returns its path. */
  function kubeconfigFor(user, { namespace, ...cluster } = {}) {
    const file = join(dir, `kubeconfig-${written++}`);
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'test', cluster: { server: url, 'certificate-authority': 'ca.pem', ...cluster } }],
      users: [{ name: 'test', user }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test', namespace } }],
      'current-context': 'test',
    };
    writeFileSync(file, JSON.stringify(config));
    return file;
  }
  const kubeconfig = kubeconfigFor({ 'client-certificate': 'cert.pem', 'client-key': 'key.pem' });

  const running = new Map();
  async function run(name, flags) {
    const [program, log] = [await ensureProgram(name), openSync(join(dir, `${name}.log`), 'a')];
    const child = spawn(program, flags.split(/\s+/), { cwd: dir, stdio: ['ignore', log, log] });
    closeSync(log);
    running.set(name, { child, exited: once(child, 'exit') });
  }
  async function end(name) {
    const { child, exited } = running.get(name) ?? {};
    running.delete(name);
    child?.kill('SIGKILL');
    await exited;
  }
  const logOf = (name) => readFileSync(join(dir, `${name}.log`), 'utf8');
  async function until(check) {
    const failures = [...running].map(async ([name, { exited }]) => {
      await exited;
      throw new Error(`${name} ended: ${logOf(name).slice(-1000)}`);
    });
    await Promise.race([vi.waitFor(check, PATIENT), ...failures]);
  }

  /** One request as the administrator. A refusal throws, with the server's `Status` as its cause. */
  async function call(method, path, body?, type = 'application/json') {
    const options = { ...tls, method, agent: false, headers: { 'content-type': type } };
    const [response] = await once(request(url + path, options).end(JSON.stringify(body)), 'response');
    const said = await text(response);
    const reply = said.startsWith('{') ? JSON.parse(said) : said;
    if (response.statusCode >= 300) throw new Error(reply.message ?? said, { cause: reply });
    return reply;
  }

  async function apply(...objects) {
    for (const object of objects) {
      const query = 'fieldManager=test&force=true&fieldValidation=Strict';
      await call('PATCH', `${pathOf(object)}?${query}`, object, 'application/apply-patch+yaml');
    }
    for (const { spec } of objects.filter(({ kind }) => kind === 'CustomResourceDefinition'))
      await until(() => call('GET', `/apis/${spec.group}/${spec.versions[0].name}/${spec.names.plural}`));
  }

  const etcd = `http://${LOOPBACK}:${ports.etcd}`;
  async function resume() {
    await run(
      'kube-apiserver',
      `--etcd-servers=${etcd} --bind-address=${LOOPBACK} --secure-port=${ports.api} --advertise-address=${LOOPBACK}
       --endpoint-reconciler-type=none --service-cluster-ip-range=10.96.0.0/24 --tls-cert-file=cert.pem
       --tls-private-key-file=key.pem --client-ca-file=ca.pem --authorization-mode=RBAC --service-account-issuer=test
       --enable-admission-plugins=OwnerReferencesPermissionEnforcement --feature-gates=WatchList=false
       --service-account-key-file=cert.pem --service-account-signing-key-file=key.pem`,
    );
    await until(async () => {
      await call('GET', '/readyz');
      await call('GET', '/api/v1/namespaces/default');
    });
  }
  const halt = () => end('kube-apiserver');

  /** It looks for new kinds only twice a minute, so start it after their CRDs. */
  async function collectGarbage() {
    const name = 'kube-controller-manager';
    await end(name);
    rmSync(join(dir, `${name}.log`), { force: true });
    await run(
      name,
      `--kubeconfig=${kubeconfig} --leader-elect=false --secure-port=0 --controllers=garbagecollector,namespace
       --kube-api-qps=500 --kube-api-burst=1000 -v=2`,
    );
    await until(() => {
      if (!logOf(name).includes('Proceeding to collect garbage')) throw new Error(logOf(name).slice(-1000));
    });
  }

  const store = new KubernetesStore({ url, ...tls });
  async function stop() {
    store.close();
    await Promise.all([...running.keys()].map(end));
    rmSync(dir, { recursive: true, force: true });
  }

  try {
    await run(
      'etcd',
      `--listen-client-urls=${etcd} --advertise-client-urls=${etcd} --heartbeat-interval=50 --election-timeout=250
       --listen-peer-urls=http://${LOOPBACK}:${ports.etcdPeer} --experimental-watch-progress-notify-interval=5s`,
    );
    await resume();
  } catch (error) {
    await stop();
    throw error;
  }

  return {
    dir,
    url,
    /** The administrator's `ca`, `cert` and `key`, kubeconfig file and store. */
    tls,
    kubeconfig,
    store,
    call,
    apply,
    certify,
    kubeconfigFor,
    collectGarbage,
    pidOf: (name) => running.get(name).child.pid,
    /** These three act on the API server alone. It keeps its port and data, and forgets its watch history. */
    halt,
    resume,
    restart: () => halt().then(resume),
    stop,
    async tokenFor(namespace, account) {
      const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`;
      return (await call('POST', path, { spec: {} })).status.token;
    },
  };
}

function pathOf({ apiVersion, kind, metadata: { namespace, name } }) {
  if (kind === 'CustomResourceDefinition') return `${CRDS}/${name}`;
  const root = apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
  return `${root}${namespace ? `/namespaces/${namespace}` : ''}/${kind.toLowerCase()}s/${name}`;
}

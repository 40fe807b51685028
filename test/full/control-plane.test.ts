import { execFileSync } from 'node:child_process';
import { createHash, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { get } from 'node:https';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { Cache } from '../../src/control/cache.ts';
import { systemClock } from '../../src/host/clock.ts';
import { CONTROL_PLANE_PROGRAMS, ensureProgram } from '../../src/host/install/ensure.ts';
import { splice } from '../../src/host/streams.ts';
import { KubernetesStore } from '../../src/store/kubernetes-store.ts';
import { LocalVault } from '../../src/vault/local-vault.ts';
import { kubectlFor, sharedCache } from '../support/kubernetes.ts';
import { scratch } from '../support/scratch.ts';
import { isRunning, newUser } from '../support/tender.ts';

const SLOW = { timeout: 90_000, interval: 100 };
const WRITER = { manager: 'test' };
const ConfigMap = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps' };
const Namespace = { apiVersion: 'v1', kind: 'Namespace', plural: 'namespaces' };

// One cluster serves all these steps, since a start takes seconds.
test('a control plane serves, keeps its guard up, survives what is done to it and leaves nothing', async () => {
  const demo = await newCluster({ homeName: `home, with ${'a long name '.repeat(10)}` });
  expect(demo.created.stdout).toBe(`cluster/demo is ready at ${demo.url}\n`);
  for (const step of [
    isReadyWithNoNodes,
    storesObjects,
    noticesSilence,
    endsKubeconfigs,
    keepsEtcdShut,
    dialsNoPrivateAddress,
    takesARequest,
    survivesTheDaemon,
    survivesEachProgram,
    survivesStopAndStart,
    hasNotApprovedIt,
    leavesNothing,
  ]) {
    await step(demo);
  }
});

test('an ordinary user gets a cluster, and tender down stops it only when told to', async () => {
  const demo = await newCluster({ ordinary: true });
  expect(demo.created.stderr).not.toContain('root');
  expect((await demo.tender('down')).stderr).toContain('clusters are still running: demo');
  await demo.ok('down --keep');
  expect(await demo.kubectl('get namespace default -o name')).toBe('namespace/default\n');
  await demo.ok('down --release');
  expect(demo.processes()).toEqual([]);
});

test('a program that cannot start is reported with its own words', async () => {
  const user = newUser({ env: sharedCache });
  const broken = join(user.cwd, 'etcd');
  writeFileSync(broken, '#!/bin/sh\necho the disk is on fire >&2\nexit 1\n', { mode: 0o755 });
  const { code, stderr } = await user.tender('cluster create demo', { env: { TENDER_ETCD: broken } });
  expect([code, stderr]).toEqual([1, expect.stringMatching(/etcd exited.*the disk is on fire/)]);
  await user.ok('cluster delete demo');
});

test('bad input is refused before anything is made', async () => {
  const user = newUser({ env: sharedCache });
  writeFileSync(join(user.cwd, 'text'), 'words '.repeat(500));
  execFileSync('tar', ['cf', 'plain.tar', 'text'], { cwd: user.cwd });
  execFileSync('tar', ['czf', 'small.tgz', 'text'], { cwd: user.cwd });
  for (const [flags, words] of Object.entries({
    '--preload missing.tar': 'no such file',
    '--preload .': 'it is a folder',
    '--preload text': 'not a tar',
    '--preload small.tgz': 'compressed',
    '--preload plain.tar': 'no OCI or docker image',
    '--max-nodes 251': 'from 0 to 250',
  })) {
    const { code, stderr } = await user.tender(`cluster create demo ${flags}`);
    expect([code, stderr]).toEqual([2, expect.stringContaining(words)]);
  }
  expect((await user.tender(`cluster create ${'a'.repeat(53)}`)).stderr).toContain('up to 52 characters');
  expect(existsSync(user.home)).toBe(false);
});

test('an interrupted create says that the cluster stays, and all advice names its workspace', async () => {
  const user = newUser({ env: sharedCache });
  writeFileSync(join(user.cwd, 'etcd'), '#!/bin/sh\nwhile :; do sleep 1; done\n', { mode: 0o755 });
  const creating = user.tender('-n other cluster create demo', {
    env: { TENDER_ETCD: join(user.cwd, 'etcd') },
  });
  await expect.poll(() => creating.output.stderr, SLOW).toContain('... waiting');
  creating.child.kill('SIGINT');
  expect(await creating).toMatchObject({
    code: 'SIGINT',
    stderr: expect.stringContaining('tender -n other cluster start demo'),
  });
  expect(await user.ok('status')).toMatch(/cluster\/demo \(-n other\) +Initializing/);
  expect((await user.tender('-n other cluster kubeconfig demo')).stderr).toContain('start demo -n other');
  await user.ok('-n other cluster delete demo');
});

async function newCluster(options) {
  const user = newUser({ env: options.ordinary ? await programsForAnyone() : sharedCache, ...options });
  mkdirSync(join(user.cwd, 'image'));
  writeFileSync(join(user.cwd, 'image/manifest.json'), '[]');
  execFileSync('tar', ['cf', 'image.tar', '-C', 'image', '.'], { cwd: user.cwd });
  const created = await user.tender('cluster create demo --max-nodes 0 --preload image.tar');
  expect(created.code, created.stderr).toBe(0);

  const { metadata, status } = await user.json('get cluster demo');
  const dir = join(user.home, 'clusters', metadata.uid);
  let count = 0;
  async function kubectlWith(text) {
    const file = join(user.cwd, `kubeconfig-${count++}`);
    writeFileSync(file, text);
    return kubectlFor(file);
  }
  const kubeconfig = await user.ok('cluster kubeconfig demo');
  const tryKubectl = await kubectlWith(kubeconfig);
  async function kubectl(args, more) {
    const { code, stdout, stderr } = await tryKubectl(args, more);
    expect(code, `kubectl ${args}: ${stderr}`).toBe(0);
    return stdout;
  }
  return {
    ...user,
    created,
    dir,
    url: status.URL,
    kubeconfig,
    kubectl,
    tryKubectl,
    kubectlWith,
    apply: (object) => kubectl('apply -f -', { input: JSON.stringify(object) }),
    status: async () => (await user.json('get cluster demo')).status,
    pidOf: (program) => JSON.parse(readFileSync(join(dir, `${program}.process`), 'utf8')).pid,
    processes: () => readdirSync('/proc').filter((pid) => /^\d+$/.test(pid) && cwdOf(pid)?.startsWith(dir)),
  };
}

/** The cache may be where only root can read it. */
async function programsForAnyone() {
  const dir = scratch();
  chmodSync(dir, 0o755);
  for (const name of CONTROL_PLANE_PROGRAMS) copyFileSync(await ensureProgram(name), join(dir, name));
  return { PATH: `${dir}:${process.env.PATH}` };
}

function cwdOf(pid) {
  try {
    return readlinkSync(`/proc/${pid}/cwd`);
  } catch {
    return undefined;
  }
}

function tlsOf(kubeconfig) {
  const [{ cluster }, { user }] = [parse(kubeconfig).clusters[0], parse(kubeconfig).users[0]];
  const [ca, cert, key] = [
    cluster['certificate-authority-data'],
    user['client-certificate-data'],
    user['client-key-data'],
  ].map(atob);
  return { ca, cert, key };
}

function storeOf({ url, kubeconfig }, more) {
  const store = new KubernetesStore({ url, ...tlsOf(kubeconfig), ...more });
  onTestFinished(() => store.close());
  return store;
}

async function listenOnLoopback(onConnection) {
  const server = createServer(onConnection);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return server.address().port;
}

async function isReadyWithNoNodes({ kubectl, dir, home, cwd, tender }) {
  await kubectl('run first --image=none');
  expect(await kubectl('get nodes -o name')).toBe('');
  await kubectl('create configmap kept --from-literal=word=marker');
  for (const name of ['ca.key', 'etcd.key', 'scheduler.kubeconfig'])
    expect(statSync(join(dir, 'run', name)).mode & 0o777).toBe(0o600);
  const serving = new X509Certificate(readFileSync(join(dir, 'run/apiserver.crt')));
  expect([serving.checkIP('10.96.0.1'), serving.checkHost('kubernetes.default.svc')]).not.toContain(
    undefined,
  );
  const digest = createHash('sha256')
    .update(readFileSync(join(cwd, 'image.tar')))
    .digest('hex');
  expect(readdirSync(join(home, 'images'))).toEqual([`${digest}.tar`]);
  expect((await tender('cluster create demo')).stderr).toContain('already a cluster');
}

async function storesObjects(demo) {
  const store = storeOf(demo);
  const { items } = await store.list(Namespace, { name: 'default' });
  expect(items).toMatchObject([
    { apiVersion: 'v1', kind: 'Namespace', metadata: { namespace: '', name: 'default' } },
  ]);
  await store.update(Namespace, items[0], WRITER);

  const key = { namespace: 'default', name: 'stored' };
  const first = await store.create(ConfigMap, { metadata: key, data: { a: '1' } }, WRITER);
  const reasonOf = (call) =>
    call.then(
      () => 'none',
      (error) => error.reason,
    );
  expect(await reasonOf(store.create(ConfigMap, { metadata: key }, WRITER))).toBe('AlreadyExists');
  await store.patch(ConfigMap, key, { data: { b: '2' } }, WRITER);
  expect(await reasonOf(store.update(ConfigMap, first, WRITER))).toBe('Conflict');
  const draft = { metadata: key, data: { a: '3' } };
  expect(await reasonOf(store.apply(ConfigMap, draft, { manager: 'other' }))).toBe('Conflict');
  await store.apply(ConfigMap, draft, { manager: 'other', force: true });
  expect(await reasonOf(store.delete(ConfigMap, key, { uid: 'another' }))).toBe('Conflict');
  expect((await store.delete(ConfigMap, key)).data).toEqual({ a: '3', b: '2' });
  expect([await store.get(ConfigMap, key), await store.delete(ConfigMap, key)]).toEqual([
    undefined,
    undefined,
  ]);
  expect(await reasonOf(store.get({ ...ConfigMap, plural: 'unserved' }, key))).toBe('NotFound');
}

async function noticesSilence(demo) {
  const open = new Set();
  const port = await listenOnLoopback((near) => {
    const far = connect(Number(new URL(demo.url).port), '127.0.0.1');
    splice(near, far);
    open.add(() => far.unpipe(near));
  });
  const store = storeOf(demo, { url: `https://127.0.0.1:${port}`, silenceMs: 3000 });
  const cache = new Cache({ store, clock: systemClock, log: { warn() {} } }, ConfigMap, {
    namespace: 'default',
  });
  await cache.start();
  const sees = (name) => expect.poll(() => cache.get({ namespace: 'default', name }), SLOW).toBeDefined();
  await demo.kubectl('create configmap before');
  await sees('before');
  for (const silence of open) silence();
  await demo.kubectl('create configmap during');
  await sees('during');
  cache.stop();
  store.close();
}

async function endsKubeconfigs({ ok, json, tender, kubectlWith, kubectl }) {
  const brief = await kubectlWith(await ok('cluster kubeconfig demo --ttl 1s'));
  const issued = await tender('cluster kubeconfig demo');
  const [id] = /\w+$/.exec(issued.stderr.trim());
  const revoked = await kubectlWith(issued.stdout);
  expect((await revoked('get secrets')).code).toBe(0);
  expect(await ok('cluster kubeconfigs demo')).toContain(id);
  await ok(`cluster revoke demo ${id}`);
  expect((await revoked('get secrets')).stderr).toContain('Forbidden');
  expect((await tender(`cluster revoke demo ${id}`)).stderr).toContain('has no kubeconfig');
  await expect.poll(async () => (await brief('get --raw /api')).stderr, SLOW).toContain('Unauthorized');
  expect((await json('cluster kubeconfigs demo')).items).toHaveLength(1);
  await kubectl('get secrets');
}

async function keepsEtcdShut({ dir, kubeconfig }) {
  const read = (name) => readFileSync(join(dir, name), 'utf8');
  const { etcd, etcdPeer } = JSON.parse(read('ports.json'));
  const ask = (port, credential) =>
    new Promise((resolve) => {
      const options = { ...credential, ca: read('run/etcd-ca.crt'), agent: false };
      get(`https://127.0.0.1:${port}/version`, options, (reply) => resolve(reply.resume().statusCode)).on(
        'error',
        () => resolve('refused'),
      );
    });
  const own = { cert: read('run/etcd-client.crt'), key: read('run/etcd-client.key') };
  for (const port of [etcd, etcdPeer])
    expect([await ask(port, own), await ask(port, {}), await ask(port, tlsOf(kubeconfig))]).toEqual([
      200,
      'refused',
      'refused',
    ]);
}

async function dialsNoPrivateAddress({ apply, kubectl, tryKubectl }) {
  let contacts = 0;
  const port = await listenOnLoopback((socket) => {
    contacts++;
    socket.destroy();
  });
  for (const host of ['127.0.0.1', 'localhost']) {
    const webhook = {
      name: 'hook.example.com',
      clientConfig: { url: `https://${host}:${port}/` },
      rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['services'] }],
      admissionReviewVersions: ['v1'],
      sideEffects: 'None',
    };
    const kind = 'ValidatingWebhookConfiguration';
    await apply({
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind,
      metadata: { name: 'hook' },
      webhooks: [webhook],
    });
    const refusal = async () =>
      (await tryKubectl('create service clusterip any --tcp=80 --dry-run=server')).stderr;
    await expect.poll(refusal, SLOW).toContain(`${host} is not a public address`);
  }
  expect(contacts).toBe(0);
  await kubectl('delete validatingwebhookconfiguration hook');
}

async function takesARequest(demo) {
  const [id, secret] = ['abc123', '0123456789abcdef'];
  await demo.apply({
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'bootstrap.kubernetes.io/token',
    metadata: { namespace: 'kube-system', name: `bootstrap-token-${id}` },
    stringData: { 'token-id': id, 'token-secret': secret, 'usage-bootstrap-authentication': 'true' },
  });
  // With this right, Kubernetes' own approver would approve.
  const role = 'system:certificates.k8s.io:certificatesigningrequests:nodeclient';
  await demo.kubectl(`create clusterrolebinding tempting --clusterrole ${role} --group system:bootstrappers`);
  const config = parse(demo.kubeconfig);
  config.users[0].user = { token: `${id}.${secret}` };
  const asNode = await demo.kubectlWith(JSON.stringify(config));
  const request = {
    apiVersion: 'certificates.k8s.io/v1',
    kind: 'CertificateSigningRequest',
    metadata: { name: 'unseen' },
    spec: {
      request: btoa(await nodeRequest('system:node:stranger')),
      signerName: 'kubernetes.io/kube-apiserver-client-kubelet',
      usages: ['digital signature', 'client auth'],
    },
  };
  const submit = () => asNode('create --validate=false -f -', { input: JSON.stringify(request) });
  await expect.poll(async () => (await submit()).stderr, SLOW).toBe('');
  expect((await asNode('get secrets -n kube-system')).stderr).toContain('Forbidden');
}

async function survivesTheDaemon(demo) {
  const before = demo.processes();
  expect(before).toHaveLength(4);
  await demo.killDaemon();
  await stillHasItsData(demo);
  await demo.ok('cluster start demo');
  await dialsNoPrivateAddress(demo);
  expect(demo.processes()).toEqual(before);
}

async function survivesEachProgram(demo) {
  for (const program of CONTROL_PLANE_PROGRAMS) {
    const pid = demo.pidOf(program);
    process.kill(pid, 'SIGKILL');
    await expect.poll(() => demo.pidOf(program) !== pid && isRunning(demo.pidOf(program)), SLOW).toBe(true);
    await expect.poll(async () => (await demo.tryKubectl('get --raw /readyz')).code, SLOW).toBe(0);
  }
  await expect.poll(async () => (await demo.status()).phase, SLOW).toBe('Ready');
  await stillHasItsData(demo);
}

async function survivesStopAndStart(demo) {
  await demo.ok('cluster stop demo');
  expect([demo.processes(), existsSync(join(demo.dir, 'run'))]).toEqual([[], false]);
  expect((await demo.tender('cluster kubeconfig demo')).stderr).toContain('tender cluster start demo');
  expect(await demo.ok('cluster start demo')).toContain(demo.url);
  await stillHasItsData(demo);
  const watch = storeOf(demo).watch(ConfigMap, {}, '1', AbortSignal.timeout(SLOW.timeout));
  await expect(watch.next()).rejects.toMatchObject({ reason: 'Expired' });
}

/** By now an approver would have had its chance many times over. */
async function hasNotApprovedIt({ kubectl }) {
  expect(await kubectl('get csr unseen -o jsonpath={.status}')).not.toContain('Approved');
}

async function stillHasItsData({ kubectl }) {
  expect(await kubectl('get configmap kept -o jsonpath={.data.word}')).toBe('marker');
}

async function leavesNothing({ ok, home, processes }) {
  await ok('cluster delete demo');
  expect([processes(), readdirSync(join(home, 'clusters')), readdirSync(join(home, 'images'))]).toEqual([
    [],
    [],
    [],
  ]);
  await ok('down');
  const vault = new LocalVault(join(home, 'vault'));
  const places = await vault.workspace('default').list();
  vault.close();
  expect(places.filter(({ path }) => path.startsWith('clusters'))).toEqual([]);
}

async function nodeRequest(name) {
  await import('reflect-metadata');
  const { Pkcs10CertificateRequestGenerator } = await import('@peculiar/x509');
  const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const keys = await crypto.subtle.generateKey(signingAlgorithm, false, ['sign', 'verify']);
  const subject = [{ O: ['system:nodes'] }, { CN: [name] }];
  return (await Pkcs10CertificateRequestGenerator.create({ name: subject, keys, signingAlgorithm })).toString(
    'pem',
  );
}

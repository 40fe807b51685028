import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { frontOf } from '../support/kube-front.ts';
import { empty, homeOn, manifests, NAMESPACE, startInstalled } from '../support/kube-home.ts';
import { kubectlFor } from '../support/kubernetes.ts';
import { newUser } from '../support/tender.ts';
import { freePort } from '../support/vault-server.ts';

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const SLOW = { timeout: 90_000, interval: 200 };

let kube;
beforeAll(async () => void (kube = await startInstalled()), 300_000);
afterAll(() => kube?.stop());
beforeEach(() => empty(kube));

const manifest = (kind, name, spec) => ({
  input: JSON.stringify({ apiVersion: 'socialweb.computer/v1alpha1', kind, metadata: { name }, spec }),
});
const refusal = (pattern, code = 1) => ({ code, stderr: expect.stringMatching(pattern) });

async function admin() {
  const start = await kubectlFor(kube.kubeconfig);
  async function kubectl(args, more) {
    const { code, stdout, stderr } = await start(args, more);
    expect(code, `kubectl ${args}: ${stderr}`).toBe(0);
    return stdout;
  }
  return Object.assign(kubectl, { start });
}

test('all the manifests apply, fit the restricted pod standard, and grant nothing more', async () => {
  const kubectl = await admin();
  await kubectl(`label namespace ${NAMESPACE} pod-security.kubernetes.io/warn=restricted`);
  const input = await newUser().ok('manifests');
  const { code, stdout, stderr } = await kubectl.start('apply --warnings-as-errors -f -', { input });
  expect([code, stdout], stderr).toEqual([0, expect.stringContaining('deployment.apps/tender created')]);

  const own = await kubectlFor(kube.account);
  const asked = [
    'get secrets',
    'create pods',
    'update leases -n default',
    'delete ns',
    'update crds',
    'update leases',
  ];
  const answers = await Promise.all(asked.map((what) => own(`auth can-i ${what}`)));
  expect(answers.map((answer) => answer.stdout.trim())).toEqual(['no', 'no', 'no', 'no', 'no', 'yes']);
});

test("the Deployment's command runs on a pod's service account, and passes its probes", async () => {
  const [container] = manifests('deployment').at(-1).spec.template.spec.containers;
  // Its own mount namespace stands in for the pod.
  const pod =
    'mount -t tmpfs none /var/run && mkdir -p $ACCOUNT && cp "$CA" $ACCOUNT/ca.crt && cp "$TOKEN" $ACCOUNT/token && exec "$@"';
  const monitor = `127.0.0.1:${await freePort()}`;
  writeFileSync(join(kube.dir, 'token'), kube.token);
  const env = {
    ...Object.fromEntries(container.env.map(({ name, value }) => [name, value])),
    TENDER_CACHE: '',
    TENDER_MONITOR: monitor,
    KUBERNETES_SERVICE_HOST: '127.0.0.1',
    KUBERNETES_SERVICE_PORT: new URL(kube.url).port,
    ACCOUNT: '/var/run/secrets/kubernetes.io/serviceaccount',
    CA: join(kube.dir, 'ca.pem'),
    TOKEN: join(kube.dir, 'token'),
  };
  const user = newUser({ env, wrapper: ['unshare', '--map-root-user', '--mount', 'sh', '-c', pod, 'sh'] });
  const daemon = user.tender(container.command.slice(1));
  await expect.poll(() => daemon.output.stdout + daemon.output.stderr, SLOW).toContain('daemon ready');
  for (const { httpGet } of [container.startupProbe, container.livenessProbe, container.readinessProbe])
    await expect.poll(async () => (await fetch(`http://${monitor}${httpGet.path}`)).status, SLOW).toBe(200);
  daemon.child.kill('SIGTERM');
  expect((await daemon).code).toBe(0);
});

test('what kubectl writes gets its defaults, and what only Tender can fault is left alone until mended', async () => {
  const [user, kubectl] = [await homeOn(kube), await admin()];
  expect(await kubectl.start('create -f -', manifest('ComputeContract', 'a', { cpus: 'two' }))).toMatchObject(
    refusal(/spec.cpus/),
  );
  await kubectl('create -f -', manifest('ComputeContract', 'a', {}));
  await kubectl('wait computecontract/a --for=jsonpath={.status.phase}=Held --timeout=90s');
  expect(await user.ok('ssh a -- echo hi')).toBe('hi\n');
  expect(await kubectl('get computecontracts')).toMatch(/^NAME +PHASE .*AGE\na +Held/);
  expect(await kubectl.start('patch computecontract a --type=merge -p {"spec":{"cpus":2}}')).toMatchObject(
    refusal(/cannot be changed after creation/),
  );

  const twins = manifest('Infra', 'shop', {
    contracts: [1, 2].map(() => ({ name: 'web', state: 'Requested' })),
  });
  await kubectl('create -f -', twins);
  await expect.poll(() => kubectl('describe infra shop'), SLOW).toMatch(/Warning +Invalid .*spec.contracts/);
  expect(await user.ok('why infra/shop')).toContain('is invalid: spec.contracts');
  expect(await user.phases()).toEqual(['Held']);
  await kubectl('patch infra shop --type=json -p [{"op":"remove","path":"/spec/contracts/1"}]');
  await expect.poll(user.phases, SLOW).toEqual(['Held', 'Held']);

  await kubectl('delete infra/shop computecontract/a');
  expect(user.remains()).toEqual([]);
});

test('a daemon has one watch for each kind, outlasts its server, and stops without it', async () => {
  const front = await frontOf(kube);
  const user = newUser();
  const kubeconfig = kube.kubeconfigFor({ token: kube.token }, { server: front.url });
  expect(await user.ok(`up --bidders 2 --kubeconfig ${kubeconfig}`)).toContain(front.url);
  const staged = manifest('Infra', 'i', { contracts: [{ name: 'web', state: 'Staged' }] });
  await user.ok('apply -n shop --dry-run -f -', staged);
  await expect(kube.call('GET', '/api/v1/namespaces/shop')).rejects.toThrow('not found');
  await user.ok('apply -n shop -f -', staged);
  await user.ok('run --hold --name a -n shop');
  const kinds = manifests('crds')
    .map(({ spec }) => spec.names.plural)
    .concat('configmaps')
    .toSorted();
  const watched = () =>
    front
      .watches()
      .map((path) => path.split('/').at(-1))
      .toSorted();
  await expect.poll(watched).toEqual(kinds);

  await kube.halt();
  try {
    expect(await user.tender('get contracts')).toMatchObject(
      refusal(/cannot reach the API server.*\n.*kubectl/),
    );
  } finally {
    await kube.resume();
  }
  await expect.poll(watched, SLOW).toEqual(kinds);
  expect(await user.ok('ssh a -n shop -- echo hi')).toBe('hi\n');

  front.intercept = (_, response) => response.destroy();
  front.cut();
  await user.ok('down --keep');
  expect(await user.tender('up')).toMatchObject(refusal(/cannot reach the API server/));
  front.intercept = undefined;
  await user.ok('release a -n shop');
  expect(user.remains()).toEqual([]);
});

test('a home changes its store only when nothing depends on it', async () => {
  const user = newUser();
  const move = `up --kubeconfig ${kube.account}`;
  await user.ok('run --hold --name a');
  expect(await user.tender(move)).toMatchObject(refusal(/while the daemon runs/));
  await user.ok('down --keep');
  expect(await user.tender(move)).toMatchObject(refusal(/still holds the ComputeContract default\/a/));
  await user.ok('down --release');

  await user.ok(move);
  await user.ok(move);
  await user.ok('run --hold --name b');
  await user.ok('down --keep');
  expect(await user.tender('up --kubeconfig none')).toMatchObject(refusal(/still holds .* default\/b/));

  const file = join(user.home, 'store.json');
  const stored = readFileSync(file, 'utf8');
  writeFileSync(file, JSON.stringify({ ...JSON.parse(stored), installation: 'of another server' }));
  expect(await user.tender('get contracts')).toMatchObject(refusal(/does not hold this home's objects/));
  writeFileSync(file, stored);

  // Another credential for the same server is no move.
  await user.ok(`up --kubeconfig ${kube.kubeconfig}`);
  expect(await user.ok('ssh b -- echo hi')).toBe('hi\n');
  await user.ok('down --release');
  await user.ok('up --kubeconfig none');
  expect((await user.json('get contracts')).items.map(({ metadata }) => metadata.name)).toEqual(['a']);
});

test('a plugin logs in, and runs again when the server refuses what it gave', async () => {
  const apiVersion = 'client.authentication.k8s.io/v1';
  const reply = JSON.stringify({ apiVersion, kind: 'ExecCredential', status: { token: '%s' } });
  const script = `#!/bin/sh\nif [ -e "$0.ran" ]; then token=$GOOD; else token=stale; fi\ntouch "$0.ran"\nprintf '${reply}' $token`;
  writeFileSync(join(kube.dir, 'login'), script, { mode: 0o700 });
  const exec = { apiVersion, command: './login', env: [{ name: 'GOOD', value: kube.token }] };
  const user = newUser();
  await user.ok(`up --kubeconfig ${kube.kubeconfigFor({ exec })}`);
  expect((await user.ok('logs')) + readFileSync(join(user.home, 'store.json'))).not.toContain(kube.token);
});

test('a server that is unfit is refused with the fix, and the home stays as it was', async () => {
  const user = newUser();
  const up = (kubeconfig = kube.account) => user.tender(`up --kubeconfig ${kubeconfig}`);
  const { token } = kube;
  expect(await up('absent')).toMatchObject(refusal(/no such file/));
  expect(await up(kube.kubeconfigFor({ token: 'wrong' }))).toMatchObject(refusal(/does not accept/));
  expect(await up(kube.kubeconfigFor({ token }, { 'certificate-authority': undefined }))).toMatchObject(
    refusal(/cannot reach .*(CERT|SIGNATURE)/),
  );
  const nobody = { 'client-certificate': 'cert.pem', 'client-key': 'key.pem', as: 'nobody' };
  expect(await up(kube.kubeconfigFor(nobody))).toMatchObject(
    refusal(/"nobody" cannot get.*\n.*tender manifests/),
  );

  const installed = manifests('crds', 'rbac');
  onTestFinished(() => kube.apply(...installed.filter(({ kind }) => kind === 'ClusterRole')));
  const role = installed.find(({ kind }) => kind === 'ClusterRole');
  await kube.apply({ ...role, rules: role.rules.toSpliced(1, 1) });
  await expect.poll(up, SLOW).toMatchObject(refusal(/does not let Tender update computecontracts\/status/));

  const crd = installed.find(({ metadata }) => metadata.name.startsWith('relays.'));
  async function install(annotations, spec = {}) {
    const named = Object.entries(annotations).map(([name, value]) => [
      `tender.socialweb.computer/${name}`,
      value,
    ]);
    const metadata = { name: crd.metadata.name, annotations: Object.fromEntries(named) };
    await kube.apply({ ...crd, metadata, spec: { ...crd.spec, ...spec } });
  }
  async function remove() {
    await kube.call('DELETE', `${CRDS}/${crd.metadata.name}`);
    await vi.waitFor(
      () => expect(kube.call('GET', `${CRDS}/${crd.metadata.name}`)).rejects.toThrow('not found'),
      SLOW,
    );
  }
  onTestFinished(() => remove().then(() => kube.apply(crd)));
  await kube.apply(manifests('crds', '-n', 'elsewhere')[0]);
  expect(await up()).toMatchObject(refusal(/does not let Tender .*\n.*rbac -n elsewhere/));
  await kube.apply(installed[0]);
  await install({ schema: 'other', release: '0.0.1' });
  expect(await up()).toMatchObject(refusal(/do not fit this release.*: relays.*\n.*tender manifests/));
  await install({ schema: 'other', release: '999.0.0' });
  expect(await up()).toMatchObject(refusal(/newer Tender/));
  await remove();
  expect(await up()).toMatchObject(refusal(/lacks Tender's CRDs: relays/));
  await install({}, { scope: 'Cluster' });
  expect(await up()).toMatchObject(refusal(/cluster-scoped CRDs/));
  expect(['store.json', 'store.db'].filter((name) => existsSync(join(user.home, name)))).toEqual([]);
});

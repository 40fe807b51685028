// What the administrator of a member's cluster can make its control plane do on the operator's host.
// The host is a network namespace with no way out, so every address here is the test's own.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { kubectlFor, sharedCache } from '../support/kubernetes.ts';
import { inOwnNetwork } from '../support/own-network.ts';
import { newUser } from '../support/tender.ts';

const WORKSPACE = `member-${'0'.repeat(32)}`;
const SLOW = { timeout: 30_000, interval: 100 };
const [PRIVATE, PUBLIC, NEIGHBOUR, PUBLIC_V6] = ['192.168.7.1', '11.22.33.1', '11.22.33.2', '2600:1::1'];
/** The last is the API server's own: it follows no external name. */
const REFUSED = /is not a public address|on this host's own network|unsupported service type \W*ExternalName/;

inOwnNetwork('test/full/gateway-plane.test.ts', () => {
  test("a member's control plane reaches neither the host's addresses nor its files", async () => {
    for (const address of [`${PRIVATE}/24`, `${PUBLIC}/24`, `${PUBLIC_V6}/64`])
      execFileSync('ip', ['address', 'add', address, 'dev', 'lo']);
    let contacts = 0;
    const server = createServer((socket) => (contacts++, socket.destroy()));
    await once(server.listen(0, '::'), 'listening');
    onTestFinished(() => void server.close());
    const cluster = { ...(await aCluster()), port: server.address().port };

    for (const step of [byWebhook, byAggregatedApi, byNode, byVolume]) {
      await step(cluster);
      expect([step.name, contacts]).toEqual([step.name, 0]);
    }
    expect((await cluster.kubectl('get --raw /logs/')).stderr).toContain('NotFound');
  });
});

async function aCluster() {
  const user = newUser({ env: sharedCache });
  await user.ok(`-n ${WORKSPACE} cluster create demo --max-nodes 0`);
  const file = join(user.cwd, 'kubeconfig');
  writeFileSync(file, await user.ok(`-n ${WORKSPACE} cluster kubeconfig demo`));
  const kubectl = await kubectlFor(file);
  async function ok(args, more) {
    const { code, stdout, stderr } = await kubectl(args, more);
    expect(code, stderr).toBe(0);
    return stdout;
  }
  const apply = (apiVersion, kind, metadata, rest) =>
    ok('apply -f -', { input: JSON.stringify({ apiVersion, kind, metadata, ...rest }) });
  const setStatus = (object, status) =>
    ok(['patch', object, '--subresource=status', '--type=merge', '-p', JSON.stringify({ status })]);
  return { cwd: user.cwd, kubectl, ok, apply, setStatus };
}

/** Two Services that lead to the listener: `named` by an external name, and `listed` by its endpoints. */
async function services({ apply, port }) {
  const ports = [{ name: 'https', port }];
  await apply(
    'v1',
    'Service',
    { name: 'named' },
    { spec: { type: 'ExternalName', externalName: 'localhost', ports } },
  );
  await apply('v1', 'Service', { name: 'listed' }, { spec: { ports } });
  await apply('v1', 'Endpoints', { name: 'listed' }, { subsets: [{ addresses: [{ ip: PUBLIC }], ports }] });
  return ['named', 'listed'].map((name) => ({ namespace: 'default', name, port }));
}

async function byWebhook(cluster) {
  const { apply, kubectl, ok, port } = cluster;
  const hosts = ['127.0.0.1', 'localhost', '0.0.0.0', '[::1]', '[::ffff:127.0.0.1]'];
  hosts.push(PRIVATE, PUBLIC, NEIGHBOUR, `[::ffff:${PUBLIC}]`, `[${PUBLIC_V6}]`);
  const configs = [
    ...hosts.map((host) => ({ url: `https://${host}:${port}/` })),
    ...(await services(cluster)).map((service) => ({ service })),
  ];
  const webhooks = configs.map((clientConfig, index) => ({
    name: `n${index}.example.com`,
    clientConfig,
    matchConditions: [{ name: 'its-own', expression: `object.metadata.name == "n${index}"` }],
    rules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['secrets'] }],
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
  }));
  await apply(
    'admissionregistration.k8s.io/v1',
    'ValidatingWebhookConfiguration',
    { name: 'hook' },
    { webhooks },
  );
  for (const index of configs.keys()) {
    const refusal = async () => (await kubectl(`create secret generic n${index} --dry-run=server`)).stderr;
    await expect.poll(refusal, { ...SLOW, message: JSON.stringify(configs[index]) }).toMatch(REFUSED);
  }
  await ok('delete validatingwebhookconfiguration hook');
}

async function byAggregatedApi(cluster) {
  const { apply, ok } = cluster;
  for (const service of await services(cluster)) {
    const group = `${service.name}.example.com`;
    const priorities = { groupPriorityMinimum: 100, versionPriority: 100 };
    const spec = { group, version: 'v1', service, insecureSkipTLSVerify: true, ...priorities };
    await apply('apiregistration.k8s.io/v1', 'APIService', { name: `v1.${group}` }, { spec });
    await expect.poll(() => ok(`get apiservice v1.${group} -o jsonpath={.status}`), SLOW).toMatch(REFUSED);
    await ok(`delete apiservice v1.${group}`);
  }
}

/** A Node and a Pod that no kubelet stands behind, whose addresses are whatever their author says. */
async function byNode({ apply, kubectl, setStatus, port }) {
  await apply('v1', 'Node', { name: 'made-up' });
  await apply(
    'v1',
    'Pod',
    { name: 'pod' },
    { spec: { nodeName: 'made-up', containers: [{ name: 'a', image: 'a' }] } },
  );
  await setStatus('pod/pod', { phase: 'Running', podIP: PUBLIC, podIPs: [{ ip: PUBLIC }] });
  const refused = async (path) =>
    expect((await kubectl(`get --raw /api/v1/${path}`)).stderr, path).toMatch(REFUSED);
  await refused(`namespaces/default/pods/pod:${port}/proxy/`);
  for (const address of ['127.0.0.1', PUBLIC]) {
    const daemonEndpoints = { kubeletEndpoint: { Port: port } };
    await setStatus('node/made-up', { addresses: [{ type: 'InternalIP', address }], daemonEndpoints });
    await refused('namespaces/default/pods/pod/log');
  }
  await refused('nodes/made-up/proxy/');
}

/** Left to itself, the controller manager removes the folder of a released volume if its path has "/tmp/" in it. */
async function byVolume({ apply, ok, cwd }) {
  const path = join(cwd, 'tmp', 'precious');
  mkdirSync(path, { recursive: true });
  const spec = {
    hostPath: { path },
    capacity: { storage: '1Mi' },
    accessModes: ['ReadWriteOnce'],
    persistentVolumeReclaimPolicy: 'Delete',
    claimRef: { namespace: 'default', name: 'gone', uid: 'gone' },
  };
  await apply('v1', 'PersistentVolume', { name: 'volume' }, { spec });
  // A controller that runs has been given a ServiceAccount.
  const accounts = () => ok('-n kube-system get serviceaccounts -o name');
  await expect.poll(accounts, SLOW).toContain('pv-protection-controller');
  expect(await accounts()).not.toMatch(/persistent-volume-binder|expand-controller|attachdetach/);
  expect(await ok('get persistentvolume volume -o jsonpath={.status.phase}')).toBe('Pending');
  expect(existsSync(path)).toBe(true);
}

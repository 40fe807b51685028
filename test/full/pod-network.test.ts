import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { AGENT } from '../../src/machines/namespace/root.ts';
import { authority, issue } from '../../src/vault/certificates.ts';
import { LocalVault } from '../../src/vault/local-vault.ts';
import { canRunNodes, clusterUser, deployment, SERVE_NAME, service } from '../support/cluster.ts';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';
import { kubectlFor, sharedCache } from '../support/kubernetes.ts';

/** Two sellers and a renter, each behind a router of its own. The sellers trust the renter with their kernels. */
async function threeHomes() {
  const hosts = await makeHosts();
  const owner = (await hosts.host()).newUser({ env: sharedCache });
  await owner.ok('up --profile network');
  const [place, ...others] = await Promise.all([1, 2, 3].map(() => hosts.hostBehindNat()));
  const sellers = others.map((host) => host.newUser({ env: sharedCache }));
  // Last, so that it leaves first, while its sellers can still confirm its releases.
  const demo = await clusterUser({ host: place });
  await demo.ok('join', { input: await owner.ok('invite') });
  const { did } = (await demo.json('status')).market;
  for (const seller of sellers) {
    await seller.ok('join --profile bidder --max-guests 1', { input: await owner.ok('invite') });
    await seller.change('bidder market', { operator: did });
    await seller.ok(['vouch', did]);
    await demo.ok(['vouch', (await seller.json('status')).market.did]);
  }
  return { demo, sellers, place };
}

/** It runs the node's own Node.js, since busybox has no TLS. */
function webhookServer({ cert, key }) {
  const source = `require('https').createServer({ cert: process.env.CERT, key: process.env.KEY }, async (request, reply) => {
    const { apiVersion, kind, request: { uid, name } } = await require('stream/consumers').json(request);
    const response = { uid, allowed: name !== 'bad', status: { message: 'refused by a pod' } };
    reply.setHeader('content-type', 'application/json').end(JSON.stringify({ apiVersion, kind, response }));
  }).listen(8443, () => console.log('ready'))`;
  const object = deployment('hook');
  const { spec } = object.spec.template;
  spec.volumes = [{ name: 'node', hostPath: { path: '/' } }];
  Object.assign(spec.containers[0], {
    command: ['chroot', '/node', AGENT.node, '-e', source],
    env: Object.entries({ CERT: cert, KEY: key, LD_LIBRARY_PATH: AGENT.libraries }).map(([name, value]) => ({
      name,
      value,
    })),
    volumeMounts: [{ name: 'node', mountPath: '/node', readOnly: true }],
  });
  return object;
}

describe.runIf(canRunNodes && canMakeHosts())('the pod network', () => {
  test("joins pods at two sellers behind NAT by Service name, and keeps another cluster's out", async () => {
    const { demo, sellers, place } = await threeHomes();
    await demo.create('--idle-hold 1m');
    await demo.apply(service('web'));
    await demo.apply(deployment('web', { replicas: 2, apart: true, script: SERVE_NAME }));
    await demo.eventually(async () => new Set(await demo.running()).size).toBe(2);
    for (const seller of sellers) expect(seller.remains()).not.toEqual([]);

    // The server is the one whose address no pod of the other cluster can have.
    const pods = await demo.tenant('pods');
    const [client, server] = pods.toSorted((a, b) => a.status.podIP.localeCompare(b.status.podIP));
    await demo.kubectl(`label pod ${server.metadata.name} role=server`);
    await demo.apply(service('far', { selector: { role: 'server' } }));
    const inClient = (script) => demo.start(['exec', client.metadata.name, '--', 'sh', '-c', script]);
    const fetchFar = async () => (await inClient('timeout 5 wget -qO- far')).stdout;
    await demo.eventually(fetchFar).toBe(`${server.metadata.name}\n`);

    const fill = 'head -c 20000000 /dev/urandom > big; sha256sum < big';
    const sum = await demo.kubectl(['exec', server.metadata.name, '--', 'sh', '-c', fill]);
    expect((await inClient('wget -qO- far.default.svc.cluster.local/big | sha256sum')).stdout).toBe(sum);

    await sellers[0].ok('up --max-guests 2');
    await demo.ok('cluster create other --preload busybox.tar');
    const file = join(demo.cwd, 'other');
    writeFileSync(file, await demo.ok('cluster kubeconfig other'));
    const other = await kubectlFor(file, place.enter);
    await other('apply -f -', { input: JSON.stringify(deployment('outsider', { script: SERVE_NAME })) });
    const reaches = async (host) =>
      (await other(`exec deploy/outsider -- timeout 3 wget -qO- ${host}`)).code === 0;
    await demo.eventually(() => reaches('127.0.0.1:8080')).toBe(true);
    const { clusterIP } = (await demo.tenant('services')).find(
      ({ metadata }) => metadata.name === 'far',
    ).spec;
    const ways = ['far', clusterIP, `${server.status.podIP}:8080`];
    expect(await Promise.all(ways.map(reaches))).toEqual([false, false, false]);

    await demo.killDaemon();
    await demo.ok('up');
    await demo.eventually(fetchFar).toBe(`${server.metadata.name}\n`);
  });

  test('lets the API server reach pods, for a webhook and for kubectl proxy', async () => {
    const demo = await clusterUser();
    await demo.create();
    const vault = new LocalVault(join(demo.cwd, 'vault'));
    const ca = await authority(vault.workspace('test'), 'ca', 'test', Date.now()).finally(() =>
      vault.close(),
    );
    const subject = { name: 'hook', uses: ['serverAuth'], hosts: ['hook.default.svc'] };
    await demo.apply(webhookServer(await issue(ca, subject, Date.now())));
    await demo.apply(service('hook', { port: 443, targetPort: 8443 }));
    await demo.apply(deployment('web', { script: SERVE_NAME }));
    await demo.apply(service('web'));
    await demo.eventually(async () => (await demo.start('logs deploy/hook')).stdout).toBe('ready\n');

    const rules = [
      { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE'], resources: ['configmaps'] },
    ];
    const clientConfig = { service: { namespace: 'default', name: 'hook' }, caBundle: btoa(ca.cert) };
    await demo.apply({
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'ValidatingWebhookConfiguration',
      metadata: { name: 'hook' },
      webhooks: [
        {
          name: 'hook.example.com',
          admissionReviewVersions: ['v1'],
          sideEffects: 'None',
          rules,
          clientConfig,
        },
      ],
    });
    await demo
      .eventually(async () => (await demo.start('create configmap bad --dry-run=server')).stderr)
      .toContain('refused by a pod');
    expect(await demo.kubectl('create configmap good')).toContain('created');

    const proxy = demo.start('proxy --port 0');
    await proxy.said('Starting to serve');
    const url = `http://${/127\S+/.exec(proxy.output.stdout)}/api/v1/namespaces/default/services`;
    await demo.eventually(async () => (await fetch(`${url}/web:80/proxy/`)).text()).toMatch(/^web-/);
    proxy.child.kill();
  });
});

import { connect } from 'node:net';
import { describe, expect, it, onTestFinished } from 'vitest';
import { parse } from 'yaml';
import { xrpcUrl } from '../../src/atproto/xrpc.ts';
import { kubeconfigFor } from '../../src/gateway/clusters/address.ts';
import { METHODS } from '../../src/gateway/clusters/nsid.ts';
import { systemClock } from '../../src/host/clock.ts';
import { qemuDriver } from '../../src/machines/qemu/driver.ts';
import { NSID } from '../../src/market/nsid.ts';
import { forwardingSite } from '../../src/net/ingress/forward.ts';
import { listen } from '../../src/net/listen.ts';
import { issue, newKey } from '../../src/vault/certificates.ts';
import { selfSign } from '../../src/vault/x509.ts';
import { deployment, SERVE_NAME } from '../support/cluster.ts';
import { curl } from '../support/curl.ts';
import { aGatewayCluster, clusterClient, SLOW } from '../support/gateway-cluster.ts';
import { aGateway } from '../support/gateway.ts';
import { canRun } from '../support/guests.ts';
import { sharedCache } from '../support/kubernetes.ts';
import { newUser } from '../support/tender.ts';

const hasVms = await canRun(qemuDriver);

const demo = { name: 'demo' };
const configMap = (name, data = {}) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, data });

function job(name, script) {
  const spec = { ...deployment(name, { script }).spec.template.spec, restartPolicy: 'Never' };
  return { apiVersion: 'batch/v1', kind: 'Job', metadata: { name }, spec: { template: { spec } } };
}

/** An operator's proxy, which ends TLS. `edit` makes a kubeconfig into the one that a gateway behind it issues. */
async function tlsProxy(gateway, { workspace }) {
  const key = newKey();
  const ca = { key, cert: await selfSign('proxy', key, Date.now()) };
  const tls = await issue(ca, { name: 'proxy', uses: ['serverAuth'], hosts: ['127.0.0.1'] }, Date.now());
  const proxy = await listen({ host: '127.0.0.1', port: 0, tls });
  onTestFinished(() => proxy.close());
  proxy.serve(
    forwardingSite(systemClock, async () => connect(Number(new URL(gateway.url).port), '127.0.0.1')),
  );
  const edit = (text) =>
    kubeconfigFor(
      { url: proxy.url, ca: ca.cert },
      { namespace: workspace, ...demo },
      parse(text).users[0].user.token,
    );
  return { url: proxy.url, ca: ca.cert, edit };
}

/** Resolves once it has shown that it works. */
async function watching({ start }) {
  const watch = start('get namespaces --watch');
  await watch.said('kube-system');
  return { ended: watch };
}

describe("a gateway's clusters", () => {
  it('serve every method, and kubectl, to their owner alone and until that is revoked', async () => {
    const gateway = await aGateway({ operator: newUser({ env: sharedCache }) });
    const [alice, bob] = [await gateway.member('alice'), await gateway.member('bob')];
    const [hers, his] = [clusterClient(gateway, alice), clusterClient(gateway, bob)];
    const { call, refusal } = hers;
    const apply = (manifest, more) => ['kubectlApplyServerSide', { cluster: 'demo', manifest, ...more }];
    const getJob = (more) => ['getJob', { cluster: 'demo', namespace: 'default', name: 'work', ...more }];

    // Who may call.
    for (const token of [
      'nonsense',
      await alice.serviceAuth(METHODS.getJob),
      await alice.serviceAuth(METHODS.listClusters, 'did:web:another.test'),
    ])
      expect(await refusal('listClusters', {}, { authorization: `Bearer ${token}` })).toBe(
        '401 Unauthorized',
      );
    const carol = clusterClient(gateway, await gateway.admitted('carol'));
    expect(await carol.refusal('listClusters')).toBe('401 Unauthorized');
    await expect(carol.subscribe()).rejects.toThrow('401');

    // Creation.
    const [frames, hisFrames] = [await hers.subscribe(), await his.subscribe()];
    await expect.poll(() => frames).toEqual([{ type: '#info', name: 'Synced' }]);
    expect(await refusal('createCluster', { name: '../x' })).toBe('400 InvalidRequest');
    expect(await refusal('createCluster', { ...demo, spec: { maxNodes: 'many' } })).toBe(
      '400 InvalidRequest',
    );
    expect(await call('createCluster', { ...demo, spec: { maxNodes: 0 } })).toEqual({
      phase: 'Initializing',
    });
    const early = await hers.send(...getJob());
    expect([early.status, early.body.error, early.headers.get('retry-after')]).toEqual([
      429,
      'ClusterInitializing',
      '2',
    ]);
    expect(await refusal('createCluster', { ...demo, spec: {} })).toBe('409 AlreadyExists');
    expect(await refusal('createCluster', { name: 'second' })).toBe('403 OverQuota');
    await expect.poll(() => frames.at(-1), SLOW).toMatchObject({ type: '#cluster', ...demo, phase: 'Ready' });
    expect(await call('createCluster', demo)).toEqual({ phase: 'Ready' });

    // Apply, and getJob.
    const applied = await call(...apply(configMap('a', { k: '1' })));
    expect(applied).toMatchObject({ namespace: 'default', name: 'a', object: { data: { k: '1' } } });
    expect(applied.object.metadata.managedFields[0].manager).toBe('socialweb-computer');
    const rival = (more) => apply(configMap('a', { k: '2' }), { fieldManager: 'rival', ...more });
    expect(await refusal(...rival())).toBe('409 ApplyConflict');
    expect((await call(...rival({ force: true }))).object.data).toEqual({ k: '2' });
    expect(await call(...apply(configMap('dry'), { dryRun: true }))).toMatchObject({ dryRun: true });
    const role = {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'ClusterRole',
      metadata: { name: 'my:role' },
    };
    expect(await call(...apply(role))).not.toHaveProperty('namespace');
    for (const [expected, wrong] of [
      ['400 KindNotFound', apply({ ...configMap('a'), kind: 'Widget' })],
      ['400 KindNotFound', apply({ ...configMap('a'), apiVersion: 'example.test/v1' })],
      ['400 InvalidRequest', apply({ ...configMap('a'), kind: 'List' })],
      ['400 InvalidRequest', apply({ ...configMap('a'), metadata: { generateName: 'a-' } })],
      ['400 InvalidRequest', apply(configMap('..'))],
      ['400 InvalidRequest', apply(configMap('a'), { name: 'b' })],
      ['404 KubernetesError', apply(configMap('a'), { namespace: 'missing' })],
      ['422 KubernetesError', apply(configMap('Capital'))],
      ['404 ObjectNotFound', getJob()],
      ['400 InvalidRequest', getJob({ tailLines: 5001 })],
      ['400 InvalidRequest', ['getKubeconfig', { ...demo, ttlSeconds: 59 }]],
    ])
      expect(await refusal(...wrong), JSON.stringify(wrong)).toBe(expected);
    await call(...apply(job('work', 'true')));
    await expect
      .poll(() => call(...getJob()), SLOW)
      .toMatchObject({ pods: [{ phase: 'Pending', containers: [{ name: 'work', state: 'Waiting' }] }] });

    // kubectl, on plain loopback and through a proxy that ends TLS.
    const proxy = await tlsProxy(gateway, alice);
    const plain = await hers.kubeconfig(demo);
    const proxied = await hers.kubeconfig({ ...demo, noExpiry: true }, proxy.edit);
    expect(Date.parse(plain.expiresAt) - Date.parse(plain.issuedAt)).toBe(28_800_000);
    for (const { kubectl, id } of [plain, proxied]) {
      await kubectl('apply -f -', { input: JSON.stringify(configMap(id)) });
      expect(await kubectl('get configmaps -o name')).toContain(id);
      await kubectl(`delete configmap ${id}`);
    }
    expect(await plain.kubectl('get configmaps -o name')).not.toContain('dry');
    const { server } = parse(plain.kubeconfig).clusters[0].cluster;
    expect((await fetch(`${server}/version`)).status).toBe(200);
    expect((await fetch(`${server}/version`, { headers: { 'sec-fetch-site': 'none' } })).status).toBe(403);
    const [listed] = (await call('listClusters')).clusters;
    expect((await fetch(`${listed.server}/version`, { headers: { cookie: alice.cookie } })).status).toBe(401);

    // Bob sees none of it.
    const ofOne = ['controlPlaneUp', 'controlPlaneDown', 'deleteCluster', 'getKubeconfig', 'listKubeconfigs'];
    for (const attempt of [
      apply(configMap('a')),
      getJob(),
      ...ofOne.map((method) => [method, demo]),
      ['setPublishInfra', { ...demo, publishInfra: true }],
      ['revokeKubeconfig', { ...demo, id: plain.id }],
      ['revokeIdentity', { ...demo, did: bob.did }],
    ])
      expect(await his.refusal(...attempt), attempt[0]).toBe('404 ClusterNotFound');
    expect(await his.refusal('revokeIdentity', { did: alice.did })).toBe('403 Forbidden');
    expect([await his.phases(), hisFrames]).toEqual([[], [{ type: '#info', name: 'Synced' }]]);

    // Revocation.
    const [first, second] = [await watching(plain), await watching(proxied)];
    await call('revokeKubeconfig', { ...demo, id: plain.id });
    expect((await fetch(`${server}/version`)).status).toBe(401);
    await first.ended;
    expect((await plain.start('get namespaces')).stderr).toContain('You must be logged in');
    expect(await call('listKubeconfigs', demo)).toEqual({
      kubeconfigs: [{ id: proxied.id, issuedAt: proxied.issuedAt }],
    });
    expect(second.ended.child.exitCode).toBeNull();
    expect(await call('revokeIdentity', { ...demo, did: alice.did })).toEqual({
      revoked: [{ ...demo, state: 'Revoked' }],
    });
    await second.ended;
    expect((await proxied.start('get namespaces')).code).toBe(1);

    // A stop keeps the data, and the kubeconfigs.
    const kept = await hers.kubeconfig(demo);
    expect(await call('controlPlaneDown', demo)).toEqual({ phase: 'Unavailable' });
    expect(await refusal(...getJob())).toBe('409 ClusterNotRunning');
    await gateway.operator.ok(`cluster stop demo -n ${alice.workspace}`);
    expect(await call('controlPlaneUp', demo)).toEqual({ phase: 'Initializing' });
    await expect.poll(hers.phases, SLOW).toEqual(['Ready']);
    expect(await kept.kubectl('get configmap a -o jsonpath={.data.k}')).toBe('2');

    // A gateway that knows of its proxy issues kubeconfigs for it. Those from before outlast its restarts.
    const { serve } = (await gateway.operator.json('get gatewayapi gateway')).spec;
    const fronted = { serve: { ...serve, publicUrl: proxy.url }, caBundle: proxy.ca };
    await gateway.operator.change('gatewayapi gateway', fronted);
    const { did } = (await gateway.operator.json('get gatewayapi gateway')).status;
    const secure = await clusterClient(gateway, {
      serviceAuth: (lxm) => alice.serviceAuth(lxm, did),
    }).kubeconfig(demo);
    expect(parse(secure.kubeconfig).clusters[0].cluster.server).toBe(
      `${proxy.url}/k8s/${alice.workspace}/demo`,
    );
    expect(await secure.kubectl('auth whoami')).toContain(alice.did);
    await gateway.operator.change('gatewayapi gateway', { serve: { ...serve, publicUrl: gateway.url } });

    // The operator shuts alice out.
    const [last, herNews, hisNews] = [await watching(kept), await hers.subscribe(), await his.subscribe()];
    await gateway.operator.change('gatewayapi gateway', { revoked: [alice.did] });
    await last.ended;
    expect((await kept.start('get namespaces')).code).toBe(1);
    expect(await refusal('listClusters')).toBe('403 IdentityRevoked');
    await expect.poll(() => herNews.at(-1)).toMatchObject({ type: 'error', error: 'IdentityRevoked' });

    // Let in again, she has her cluster but not her old kubeconfigs.
    await gateway.operator.change('gatewayapi gateway', { revoked: [] });
    await gateway.signIn(alice);
    expect(await call('listKubeconfigs', demo)).toEqual({ kubeconfigs: [] });

    // Bob deletes a cluster, and leaves.
    await his.call('createCluster', { ...demo, spec: { running: false } });
    expect(await his.call('deleteCluster', demo)).toEqual({ phase: 'Draining' });
    await expect.poll(() => hisNews.at(-1)).toMatchObject({ type: '#cluster', ...demo, deleted: true });
    await his.call('revokeIdentity', { did: bob.did });
    expect(await his.refusal('listClusters')).toBe('403 IdentityRevoked');

    await gateway.operator.change('gatewayapi gateway', { preload: ['/no/such.tar'] }, 'Failed');
    expect((await gateway.operator.tender('why gatewayapi/gateway')).stdout).toContain(
      'cannot preload /no/such.tar',
    );
  });

  it.runIf(hasVms)(
    'run a Job through XRPC alone, on a VM that is rented as the member and then released',
    async () => {
      const cluster = await aGatewayCluster();
      const { gateway, alice, call, apply } = cluster;
      const frames = await cluster.subscribe(demo);
      const recordsOf = async (collection) => {
        const url = xrpcUrl(gateway.pdsUrl, 'com.atproto.repo.listRecords', { repo: alice.did, collection });
        const { records } = await (await fetch(url)).json();
        // The index of Infra records is in their collection too.
        return records.map(({ value }) => value).filter(({ index }) => !index);
      };
      const getJob = (more) =>
        call('getJob', { cluster: 'demo', namespace: 'default', name: 'work', ...more });

      const { url } = await call('addAddress', { target: 'cluster/demo', service: 'web', port: 80 });
      await expect
        .poll(() => curl(url), SLOW)
        .toEqual({ status: 503, body: expect.stringContaining('no such Service') });
      const ports = [{ name: 'http', port: 80, targetPort: 8080 }];
      await apply({
        apiVersion: 'v1',
        kind: 'Service',
        metadata: { name: 'web' },
        spec: { selector: { app: 'web' }, ports },
      });
      await expect
        .poll(() => curl(url), SLOW)
        .toEqual({ status: 503, body: expect.stringContaining('no ready pod') });

      await apply(job('work', 'echo first; echo $((6 * 7))'));
      // It keeps the node until kubectl has been tried.
      const web = deployment('web', { script: `echo serving; ${SERVE_NAME}` });
      await apply(web);
      // A node that never comes is reported with the reason.
      const progress = async () => ((await getJob()).succeeded ? 'done' : JSON.stringify(frames.slice(-4)));
      await expect.poll(progress, { timeout: 900_000, interval: 1000 }).toBe('done');
      expect(await getJob()).toMatchObject({ phase: 'Succeeded', succeeded: 1 });
      expect((await getJob()).pods).toMatchObject([
        { node: 'demo-node1', containers: [{ state: 'Terminated', exitCode: 0, log: 'first\n42\n' }] },
      ]);
      expect((await getJob({ tailLines: 1 })).pods[0].containers[0].log).toBe('42\n');
      expect(await recordsOf(NSID.rfp)).toHaveLength(1);
      expect((await gateway.operator.json('get qemuvms -A')).items).toMatchObject([
        { spec: { hostname: 'demo-node1' } },
      ]);

      await expect.poll(() => curl(url), SLOW).toEqual({ status: 200, body: expect.stringMatching(/^web-/) });

      expect(await recordsOf(NSID.infra)).toEqual([]);
      await call('setPublishInfra', { ...demo, publishInfra: true });
      await expect
        .poll(() => recordsOf(NSID.infra), SLOW)
        .toMatchObject([{ contracts: [{ vmName: 'demo-node1' }] }]);
      expect(JSON.stringify(await recordsOf(NSID.infra))).not.toMatch(/secretsRef|token/i);

      for (const edit of [undefined, (await tlsProxy(gateway, alice)).edit]) {
        const { id, start, kubectl } = await cluster.kubeconfig(demo, edit);
        await kubectl('rollout status deployment/web');
        expect(await kubectl('logs deployment/web')).toBe('serving\n');
        expect(await kubectl('exec -i deployment/web -- cat', { input: 'by WebSocket' })).toBe(
          'by WebSocket',
        );
        const env = { ...process.env, KUBECTL_REMOTE_COMMAND_WEBSOCKETS: 'false' };
        expect(await kubectl('exec deployment/web -- echo by SPDY', { env })).toBe('by SPDY\n');
        const forward = start('port-forward --address 127.0.0.1 deployment/web :8080');
        await expect.poll(() => forward.output.stdout, SLOW).toContain('-> 8080');
        const [address] = /127\.0\.0\.1:\d+/.exec(forward.output.stdout);
        expect(await (await fetch(`http://${address}`)).text()).toMatch(/^web-/);

        const shell = start('exec -i deployment/web -- cat', { input: null });
        shell.child.stdin.write('still here\n');
        await expect.poll(() => shell.output.stdout, SLOW).toBe('still here\n');
        await call('revokeKubeconfig', { ...demo, id });
        await Promise.all([shell, forward]);
      }

      await apply({ ...web, spec: { ...web.spec, replicas: 0 } });
      const stateOf = (type) => frames.filter((frame) => frame.type === type);
      await expect
        .poll(() => stateOf('#member').at(-1), SLOW)
        .toMatchObject({ name: 'demo-node1', deleted: true });
      expect(stateOf('#nodeClaim')).toContainEqual(
        expect.objectContaining({ phase: 'Running', bidder: expect.any(String) }),
      );
      expect(stateOf('#nodeClaim').at(-1).deleted).toBe(true);
      await expect.poll(async () => (await gateway.operator.json('get qemuvms -A')).items, SLOW).toEqual([]);
      await expect.poll(() => recordsOf(NSID.infra), SLOW).toMatchObject([{ status: { phase: 'ended' } }]);
    },
    1_200_000,
  );
});

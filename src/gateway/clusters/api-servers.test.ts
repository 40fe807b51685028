import { once } from 'node:events';
import { request } from 'node:http';
import { createServer } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { draft, key, ME, testRuntime } from '../../../test/support/runtime.ts';
import { identityOf } from '../../clusters/plane/identity.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { listen } from '../../net/listen.ts';
import { issue } from '../../vault/certificates.ts';
import { LocalVault } from '../../vault/local-vault.ts';
import { apiServers } from './api-servers.ts';
import { MemberKubeconfigs } from './kubeconfigs.ts';
import { Tenants } from './tenants.ts';

/** A cluster whose API server takes connections and says nothing. */
async function setUp() {
  const runtime = { ...testRuntime() };
  runtime.clock = { now: Date.now, after: () => () => {} };
  const vault = new LocalVault(runtime.dir);
  const { ca } = await identityOf(vault.workspace('default'), 'demo', Date.now());
  const server = createServer(
    await issue(ca, { name: 'api', uses: ['serverAuth'], hosts: ['127.0.0.1'] }, Date.now()),
  );
  const sockets = [];
  server.on('connection', (socket) => sockets.push(socket));
  server.on('secureConnection', (socket) => socket.on('error', () => {}).resume());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const listener = await listen({ host: '127.0.0.1', port: 0 });
  onTestFinished(() => void [listener.close(), server.close(), vault.close()]);

  await runtime.store.create(Cluster, draft('demo', { running: true }), ME);
  const status = { phase: 'Ready', URL: `https://127.0.0.1:${server.address().port}` };
  const cluster = await runtime.store.patch(
    Cluster,
    key('demo'),
    { status },
    { ...ME, subresource: 'status' },
  );
  const member = { did: 'did:web:alice.test', workspace: 'default', gone: new AbortController().signal };
  const gateway = { runtime, vault, url: listener.url, members: { ofWorkspace: async () => member } };
  const tenants = new Tenants(gateway);
  listener.serve(apiServers(gateway, tenants));
  const { kubeconfig } = await new MemberKubeconfigs(gateway, member, 'demo').issue(60);
  return { url: parse(kubeconfig).clusters[0].cluster.server, server, sockets, tenants, member, cluster };
}

test('a request that cannot be passed on keeps no connection to the API server', async () => {
  const { url, sockets } = await setUp();
  const [reply] = await once(request(`${url}/api`, { method: 'TRACE', agent: false }).end(), 'response');
  expect(reply.resume().statusCode).toBeGreaterThanOrEqual(400);
  await expect
    .poll(() => sockets.filter((each) => !each.destroyed).length, { interval: 5, timeout: 2000 })
    .toBe(0);
});

test('an API server that resets an idle connection does not end the process', async () => {
  const { server, sockets, tenants, member, cluster } = await setUp();
  const [socket] = await Promise.all([
    tenants.connect(member, cluster, new AbortController().signal),
    once(server, 'secureConnection'),
  ]);
  sockets[0].resetAndDestroy();
  expect(await new Promise((resolve) => socket.resume().once('close', resolve))).toBe(true);
});

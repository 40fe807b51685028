import { createHash, randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocket } from 'ws';
import { API_VERSION } from '../../src/kinds/names.ts';
import { lacksChromium, launchChromium } from '../support/browser.ts';
import { canRunNodes, clusterUser, deployment, SERVE_NAME } from '../support/cluster.ts';
import { curl } from '../support/curl.ts';
import { clusterClient } from '../support/gateway-cluster.ts';
import { aGateway } from '../support/gateway.ts';
import { newUser } from '../support/tender.ts';

/** Tells what it was sent. Its WebSocket echoes short frames, with their masks taken off. */
const APP = `const { createHash, randomUUID } = require('crypto');
const run = randomUUID();
require('http').createServer(async (request, response) => {
  const hash = createHash('sha256');
  for await (const chunk of request) hash.update(chunk);
  response.setHeader('set-cookie', 'served=1; Domain=localhost');
  response.end(JSON.stringify({ run, url: request.url, headers: request.headers, sha256: hash.digest('hex') }));
}).on('upgrade', ({ headers }, socket) => {
  const accept = createHash('sha1').update(headers['sec-websocket-key'] + '258EAFA5-E914-47DA-95CA-C5AB0DC85B11');
  socket.write('HTTP/1.1 101 OK\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n');
  socket.write('Sec-WebSocket-Accept: ' + accept.digest('base64') + '\\r\\n\\r\\n');
  socket.on('error', () => {}).on('data', (frame) => {
    const payload = frame.subarray(6).map((byte, index) => byte ^ frame[2 + (index % 4)]);
    socket.write(Buffer.concat([Buffer.from([frame[0], payload.length]), payload]));
  });
}).listen(8080, '127.0.0.1', () => console.log('up'));`;

const userData = `#!/bin/sh\ncat > /tmp/app.cjs <<'END'\n${APP}\nEND\n{ setsid node /tmp/app.cjs 2>/dev/null & } | read -r up\n`;

const manifest = (kind, name, spec) =>
  JSON.stringify({ apiVersion: API_VERSION, kind, metadata: { name }, spec });
const untilStatus = (url, status) => expect.poll(() => curl(url)).toMatchObject({ status });

async function seenAt(url, ...flags) {
  const { status, body } = await curl(url, ...flags);
  expect(status, body).toBe(200);
  return JSON.parse(body);
}

async function echoAt(url) {
  const { host, port } = new URL(url);
  const socket = new WebSocket(`ws://127.0.0.1:${port}`, { headers: { host } });
  onTestFinished(() => socket.terminate());
  await once(socket, 'open');
  socket.send('hello');
  expect(String((await once(socket, 'message'))[0])).toBe('hello');
  return { closed: once(socket, 'close') };
}

async function rentApp(user, name) {
  writeFileSync(join(user.cwd, 'app.sh'), userData);
  await user.ok(`run --hold --name ${name} --user-data app.sh -- true`);
}

test("a machine's port has an address from the command that makes it until the release", async () => {
  const user = newUser();
  await rentApp(user, 'dev');
  const early = await user.tender('expose dev 8080');
  expect([early.code, early.stderr]).toEqual([1, expect.stringContaining('tender up --profile gateway')]);
  expect((await user.json('expose')).items).toEqual([]);

  await user.ok('up --profile gateway');
  const url = (await user.ok('expose dev 8080')).trim();
  expect(url).toMatch(/^http:\/\/dev-8080-[0-9a-f]{24}\.localhost:\d+$/);
  expect(await user.ok('expose dev 8080')).toBe(`${url}\n`);
  for (const path of ['/?a=b', '/.well-known/did.json', '/console/v1/session', '/auth/callback'])
    expect(await seenAt(url + path)).toMatchObject({ url: path, headers: { host: new URL(url).host } });

  const upload = randomBytes(20 * 2 ** 20);
  writeFileSync(join(user.cwd, 'upload'), upload);
  const { sha256 } = await seenAt(url, '--http2', '--data-binary', `@${join(user.cwd, 'upload')}`);
  expect(sha256).toBe(createHash('sha256').update(upload).digest('hex'));

  const deaf = (await user.json('expose dev 9')).url;
  expect(await curl(deaf)).toEqual({ status: 502, body: expect.stringContaining('Nothing listens') });
  await user.ok('expose dev 9 --remove');
  await untilStatus(deaf, 404);
  expect((await user.ok('expose')).split(/\s+/)).toEqual([
    'TARGET',
    'PORT',
    'ADDRESS',
    'dev',
    '8080',
    url,
    '',
  ]);

  for (const [args, code, words] of [
    ['dev 0', 2, 'from 1 to 65535'],
    ['dev http', 2, 'service/web:80'],
    ['dev --remove', 2, 'needs a target and a port'],
    ['dev 9 --remove', 1, 'is not exposed'],
    ['dev service/web:80', 2, 'is no cluster'],
    ['cluster/demo 80', 2, 'service/web:80'],
    ['cluster/demo service/web:80', 1, 'demo'],
    ['a/b/c 80', 2, 'INFRA/ENTRY'],
    ['shop/front 80', 1, 'has the entry'],
    ['--gateway ftp://localhost', 2, 'http(s) URL'],
  ])
    expect(await user.tender(`expose ${args}`)).toMatchObject({
      code,
      stderr: expect.stringContaining(words),
    });

  const { run } = await seenAt(url);
  await user.killDaemon();
  await user.ok('up');
  await untilStatus(url, 200);
  expect((await seenAt(url)).run).toBe(run);

  const { closed } = await echoAt(url);
  await user.ok('release dev');
  await closed;
  expect((await curl(url)).status).toBe(404);
  expect((await user.json('expose')).items).toEqual([]);
  expect((await user.tender('expose dev 8080')).stderr).toContain('has ended');
});

test("an entry's address outlasts its machines and its manifest's edits, and follows the domain", async () => {
  const { operator: user } = await aGateway();
  const apply = (state) =>
    user.ok('apply --wait -f -', {
      input: manifest('Infra', 'shop', { contracts: [{ name: 'front', state, userData }] }),
    });
  await apply('Staged');
  const { url } = await user.json('expose shop/front 8080');
  expect(await curl(url)).toEqual({ status: 503, body: expect.stringContaining('no machine') });
  await apply('Requested');
  const first = await seenAt(url);
  await apply('Staged');
  expect((await curl(url)).status).toBe(503);
  await apply('Requested');
  expect((await seenAt(url)).run).not.toBe(first.run);

  await user.change('gatewayapi gateway', { exposeDomain: 'apps.localhost' });
  await user.ok('up');
  const [{ url: moved }] = (await user.json('expose shop/front')).items;
  expect(moved).toBe(url.replace('.localhost', '.apps.localhost'));
  await seenAt(moved);
  const expose = [{ contract: 'front', port: 81 }];
  await user.ok('apply -f -', {
    input: manifest('Infra', 'shop', { contracts: [{ name: 'front' }], expose }),
  });
  const { items } = await user.json('expose');
  expect(items).toMatchObject([{ port: 81 }]);
  await untilStatus(moved, 404);
  await untilStatus(items[0].url, 503);
  await user.ok('delete infra shop');
  await untilStatus(items[0].url, 404);
});

test('members expose by YAML, the console, XRPC and the command, and each has only their own', async () => {
  const gateway = await aGateway();
  const [alice, bob] = [await gateway.member('alice'), await gateway.member('bob')];
  const page = async ({ cookie }, path, body) =>
    (await gateway.post(`/console/v1${path}`, body, { cookie, origin: gateway.url })).json();
  const xrpc = async (member, ...call) => (await clusterClient(gateway, member).send(...call)).body;

  const dev = { target: 'dev', port: 8080 };
  await page(alice, '/apply', {
    yaml: manifest('ComputeContract', 'dev', { userData, expose: [{ port: 8080 }] }),
  });
  const { addresses } = await xrpc(alice, 'listAddresses');
  expect(addresses).toEqual([{ ...dev, url: expect.any(String) }]);
  const [{ url }] = addresses;
  await untilStatus(url, 200);
  expect((await seenAt(url, '-b', `${alice.cookie}; own=1`)).headers.cookie).toBe('own=1');

  expect(await xrpc(bob, 'listAddresses')).toEqual({ addresses: [] });
  expect(await xrpc(bob, 'removeAddress', dev)).toMatchObject({ error: 'NotFound' });
  await page(bob, '/contracts', { name: 'dev', spec: {} });
  const bobs = await page(bob, '/addresses', dev);
  expect(bobs.url).not.toBe(url);
  expect(await xrpc(bob, 'addAddress', dev)).toEqual(bobs);
  await untilStatus(bobs.url, 502);
  expect(await page(bob, '/addresses/remove', dev)).toEqual({});
  await untilStatus(bobs.url, 404);
  expect((await gateway.post('/xrpc/computer.socialweb.gateway.addAddress', dev)).status).toBe(401);

  const laptop = newUser();
  const plcUrl = (await gateway.operator.json('get plc local')).status.endpoint;
  const servers = `--plc ${plcUrl} --pds ${gateway.pdsUrl} --address 127.0.0.1 --allow-host 127.0.0.1`;
  await laptop.ok(`login ${alice.handle} --app-password ${servers}`, { input: alice.password });
  const there = `--gateway ${gateway.url}`;
  const other = await laptop.json(`expose dev 81 ${there}`);
  expect((await laptop.json(`expose ${there}`)).items).toEqual([...addresses, other]);
  await laptop.ok(`expose dev 81 --remove ${there}`);
  expect(await xrpc(alice, 'listAddresses')).toEqual({ addresses });

  const { closed } = await echoAt(url);
  await gateway.operator.ok('members remove alice');
  await closed;
  expect((await curl(url)).status).toBe(404);
});

test.skipIf(lacksChromium)(
  "in a browser, an app's cookies and scripts stay with its own address",
  async () => {
    const gateway = await aGateway();
    await Promise.all(['one', 'two'].map((name) => rentApp(gateway.operator, name)));
    const [one, two] = [
      await gateway.operator.json('expose one 8080'),
      await gateway.operator.json('expose two 8080'),
    ];
    const browser = await launchChromium();
    onTestFinished(() => browser.close());
    const page = await browser.newPage();
    const visit = async ({ url }) => (await (await page.goto(url)).json()).headers.cookie;

    await visit(one);
    await page.evaluate(`document.cookie = 'planted=1; Domain=localhost'`);
    expect(await visit(one)).toBe('served=1');
    const read = (url) => page.evaluate(`fetch('${url}').then(() => 'read', () => 'refused')`);
    expect(await Promise.all([one.url, two.url, `${gateway.url}/console/v1/session`].map(read))).toEqual([
      'read',
      'refused',
      'refused',
    ]);
    expect(await visit(two)).toBeUndefined();
  },
);

test.runIf(canRunNodes)(
  "a Service's address reaches each ready pod, and says why when it cannot",
  async () => {
    const demo = await clusterUser();
    await demo.ok('up --profile gateway');
    await demo.create();
    const { url } = await demo.json('expose cluster/demo service/web.shop:80');
    const until = (status, text) =>
      demo.eventually(() => curl(url)).toEqual({ status, body: expect.stringContaining(text) });
    await until(503, 'NoService');
    await demo.kubectl('create namespace shop');
    await demo.kubectl('-n shop create service clusterip web --tcp 80:8080');
    await until(503, 'NoEndpoints');

    const web = deployment('web', { replicas: 2, script: SERVE_NAME });
    await demo.apply({ ...web, metadata: { ...web.metadata, namespace: 'shop' } });
    await demo.kubectl('-n shop rollout status deployment/web');
    const pods = await demo.tenant('pods -n shop');
    expect(pods).toHaveLength(2);
    for (const { metadata } of pods) await until(200, metadata.name);

    await demo.ok('cluster stop demo');
    await until(503, 'ClusterNotServing');
    await demo.ok('cluster delete demo');
    await until(404, 'NoAddress');
  },
  300_000,
);

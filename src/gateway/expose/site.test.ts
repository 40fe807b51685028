import { once, setMaxListeners } from 'node:events';
import { createServer, request } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { draft, key, ME, quiet, testRuntime } from '../../../test/support/runtime.ts';
import { TenderError } from '../../host/errors.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { listen } from '../../net/listen.ts';
import { Addresses } from './addresses.ts';
import { AddressBook } from './book.ts';
import { DIAL_DEADLINE, IDLE_DEADLINE } from './exchange.ts';
import { baseOf } from './names.ts';
import { MAX_PER_WORKSPACE, withAddresses } from './site.ts';

const MEMBER = `member-${'a'.repeat(32)}`;

/** A gateway's port, with one address that leads to `handle`. */
async function start(handle, { exposeDomain, url } = {}) {
  const runtime = testRuntime();
  const app = createServer(handle);
  await once(app.listen(0, '127.0.0.1'), 'listening');
  const listener = await listen({ host: '127.0.0.1', port: 0 });
  const leaving = new AbortController();
  setMaxListeners(0, leaving.signal);
  const machine = { dial: async () => connect(app.address().port, '127.0.0.1') };
  const gateway = {
    runtime,
    url: url ?? listener.url,
    object: { spec: { exposeDomain } },
    requesterOf: async () => machine,
    members: {
      async ofWorkspace() {
        if (leaving.signal.aborted) throw new TenderError('NotAdmitted', 'shut out');
        return { gone: leaving.signal };
      },
    },
  };
  const book = new AddressBook(gateway);
  await book.start();
  listener.serve(withAddresses(gateway, book, { fetch: () => new Response('console') }));
  onTestFinished(async () => {
    book.stop();
    app.close().closeAllConnections();
    await listener.close();
  });

  async function exposeIn(workspace) {
    const { store } = runtime;
    await store.create(ComputeContract, draft('dev', {}, { namespace: workspace }), ME);
    const held = { status: { phase: 'Held' } };
    await store.patch(ComputeContract, key('dev', workspace), held, { ...ME, subresource: 'status' });
    const addresses = new Addresses({ store, workspace }, baseOf(gateway));
    const { host } = new URL((await addresses.add({ target: 'dev', port: 80 })).url);
    await quiet();
    return { host, addresses };
  }

  const { host, addresses } = await exposeIn(MEMBER);
  const send = ({ headers, ...options } = {}) =>
    request(listener.url, { agent: false, headers: { host, ...headers }, ...options });
  const open = async (options) => (await once(send(options).end(options?.body), 'response'))[0];
  async function ask(options) {
    const reply = await open(options);
    return { status: reply.statusCode, headers: reply.headers, body: await text(reply) };
  }
  const socket = () => new WebSocket(listener.url, { headers: { host } });
  return { ...runtime, app, machine, leaving, host, addresses, exposeIn, send, open, ask, socket, listener };
}

const mirror = async (incoming, response) => {
  const { method, url, headers } = incoming;
  response.end(JSON.stringify({ method, url, headers, body: await text(incoming) }));
};

test("an app sees the request as it was sent, less the hop's headers and the console's cookies", async () => {
  const { ask, host } = await start(mirror);
  const headers = {
    connection: 'close, x-hop',
    'x-hop': '1',
    'proxy-authorization': 'Basic eA==',
    'x-forwarded-for': '203.0.113.1',
    x_forwarded_proto: 'https',
    'x-real-ip': '203.0.113.1',
    forwarded: 'for=203.0.113.1',
    authorization: 'Bearer its-own',
    cookie: '__Host-tender=secret; a=1; tender-8443=secret; tender-ui-9=secret; tenderness=2',
  };
  const { body } = await ask({ method: 'PUT', path: '/a/../%2e?b=%ZZ', headers, body: 'hi' });
  expect(JSON.parse(body)).toEqual({
    method: 'PUT',
    url: '/a/../%2e?b=%ZZ',
    body: 'hi',
    headers: {
      host,
      connection: 'close',
      'content-length': '2',
      authorization: 'Bearer its-own',
      cookie: 'a=1; tenderness=2',
      forwarded: `for=127.0.0.1;host="${host}";proto=http`,
      'x-forwarded-for': '127.0.0.1',
      'x-forwarded-host': host,
      'x-forwarded-proto': 'http',
    },
  });
});

test.each([
  ['a length that Connection names', { connection: 'content-length', 'content-length': 2 }],
  ['chunks', { 'transfer-encoding': 'chunked' }],
  ['an offer of h2c', { connection: 'Upgrade', upgrade: 'h2c', 'content-length': 2 }],
])('a body stays a body, with %s', async (_, headers) => {
  const { ask } = await start(mirror);
  const seen = JSON.parse((await ask({ method: 'DELETE', headers, body: 'hi' })).body);
  expect([seen.body, seen.headers.upgrade]).toEqual(['hi', undefined]);
});

test("an app's answer reaches no further than its own origin", async () => {
  const { ask } = await start((_, response) => {
    const cookies = ['a=1; DOMAIN =localhost; Path=/;domain=.localhost', 'b=domain=x'];
    const headers = { 'set-cookie': cookies, 'clear-site-data': '"cookies"', 'alt-svc': 'h2=":1"' };
    response.writeHead(418, { ...headers, connection: 'x-hop', 'x-hop': '1' }).end();
  });
  const { status, headers } = await ask();
  expect(status).toBe(418);
  expect(headers).toEqual({
    'set-cookie': ['a=1; Path=/', 'b=domain=x'],
    'origin-agent-cluster': '?1',
    'transfer-encoding': 'chunked',
    connection: 'close',
    date: expect.any(String),
  });
});

test("the gateway's own routes are at its own host, even one under the domain", async () => {
  const how = { url: 'https://gateway.apps.example', exposeDomain: 'apps.example' };
  const { ask, host } = await start((_, response) => response.end('app'), how);
  const at = async (name) => (await ask({ headers: { host: name } })).body;
  expect(host).toMatch(/^dev-80-[0-9a-f]{24}\.apps\.example$/);
  expect(await at('gateway.apps.example')).toBe('console');
  for (const name of [host, `${host.toUpperCase()}.:443`]) expect(await at(name)).toBe('app');
  for (const name of ['other.apps.example', `x.${host}`]) expect(await at(name)).toContain('404 NoAddress');
  expect((await ask({ path: 'http://gateway.apps.example/' })).status).toBe(400);
});

test.each(['https://gateway.example', 'https://127.0.0.1:8443'])(
  '%s has no addresses without a domain',
  (url) => {
    expect(baseOf({ url, object: { spec: {} } })).toBeUndefined();
  },
);

test('bodies stream both ways at once, and an answer that is cut short does not look whole', async () => {
  const { send, app } = await start((incoming, response) => incoming.pipe(response));
  const outgoing = send({ method: 'POST' }).on('error', () => {});
  outgoing.write('one');
  const [reply] = await once(outgoing, 'response');
  expect(String(await once(reply, 'data'))).toBe('one');
  app.closeAllConnections();
  await expect(text(reply)).rejects.toThrow('aborted');
});

test('a WebSocket is carried, with the cookies of its handshake held to the origin', async () => {
  const { app, socket } = await start();
  new WebSocketServer({ server: app })
    .on('headers', (headers) => headers.push('Set-Cookie: a=1; Domain=localhost'))
    .on('connection', (peer) => peer.on('message', (message) => peer.close(4000, message)));
  const client = socket();
  const [[reply]] = await Promise.all([once(client, 'upgrade'), once(client, 'open')]);
  expect(reply.headers['set-cookie']).toEqual(['a=1']);
  client.send('hi');
  expect((await once(client, 'close')).map(String)).toEqual(['4000', 'hi']);
});

test("an app's refusal of a WebSocket arrives whole, and ends the connection", async () => {
  const { socket } = await start((_, response) => response.writeHead(401).end('x'.repeat(2 ** 20)));
  const [, reply] = await once(socket(), 'unexpected-response');
  expect([reply.statusCode, reply.headers.connection]).toEqual([401, 'close']);
  expect(await text(reply)).toHaveLength(2 ** 20);
});

test.each([
  ['SSH-2.0-OpenSSH\r\n'],
  [''],
  ['HTTP/1.1 099 Odd\r\n\r\n'],
  ['HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n'],
])('the answer %j is a 502', async (bytes) => {
  const { ask } = await start(({ socket }) => socket.end(bytes));
  expect(await ask()).toMatchObject({ status: 502, body: expect.stringContaining('BadReply') });
});

test('a failure to connect is explained with none of its details', async () => {
  const { ask, machine } = await start();
  machine.dial = () => Promise.reject(new TenderError('Blocked', 'bidder.internal is private'));
  const { status, body } = await ask();
  expect([status, body.includes('cannot reach'), body.includes('internal')]).toEqual([502, true, false]);
});

test('a dial and a silence have deadlines, and each byte puts the second off', async () => {
  const { ask, open, machine, clock, app } = await start(() => {});
  const silent = ask();
  await once(app, 'request');
  await clock.advance(IDLE_DEADLINE);
  expect((await silent).status).toBe(504);

  const opening = open();
  const [, response] = await once(app, 'request');
  response.flushHeaders();
  const reply = await opening;
  for (const word of ['one', 'two']) {
    await clock.advance(IDLE_DEADLINE - 1);
    response.write(word);
    expect(String(await once(reply, 'data'))).toBe(word);
  }
  await Promise.all([expect(text(reply)).rejects.toThrow('aborted'), clock.advance(IDLE_DEADLINE)]);

  machine.dial = vi.fn(() => new Promise(() => {}));
  const stuck = ask();
  await vi.waitUntil(() => machine.dial.mock.calls.length > 0, { interval: 1 });
  await clock.advance(DIAL_DEADLINE);
  expect((await stuck).status).toBe(502);
});

test("one workspace's connections are limited, cost another nothing, and are given back", async () => {
  const { open, ask, exposeIn } = await start(({ url }, response) =>
    url === '/hold' ? response.flushHeaders() : response.end(),
  );
  const other = await exposeIn('default');
  const held = await Promise.all(Array.from({ length: MAX_PER_WORKSPACE }, () => open({ path: '/hold' })));
  expect(await ask()).toMatchObject({ status: 503, headers: { 'retry-after': '5' } });
  expect((await ask({ headers: { host: other.host } })).status).toBe(200);
  for (const reply of held) reply.destroy();
  await expect.poll(async () => (await ask()).status, { interval: 1 }).toBe(200);
});

test.each([
  ['it is removed', ({ addresses }) => addresses.remove({ target: 'dev', port: 80 })],
  ['its contract is deleted', ({ store }) => store.delete(ComputeContract, key('dev', MEMBER))],
  ['its member is shut out', ({ leaving }) => leaving.abort()],
])('an address and its connections end when %s', async (_, end) => {
  const world = await start((_request, response) => response.flushHeaders());
  const server = new WebSocketServer({ server: world.app });
  const client = world.socket();
  const [[peer], reply] = await Promise.all([once(server, 'connection'), world.open(), once(client, 'open')]);
  await Promise.all([
    once(client, 'close'),
    once(peer, 'close'),
    expect(text(reply)).rejects.toThrow('aborted'),
    end(world),
  ]);
  expect((await world.ask()).status).toBe(404);
  expect(world.clock.pending).not.toContain(IDLE_DEADLINE);
});

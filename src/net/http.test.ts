import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { WebSocketServer } from 'ws';
import { AT_ONCE, guardedHttp } from './http.ts';

const loopback = async () => [{ address: '127.0.0.1', family: 4 }];

function client(allowedHosts, resolve = loopback) {
  const http = guardedHttp(allowedHosts, { resolve });
  onTestFinished(() => http.close());
  return http;
}

async function start(handle = (request, response) => request.pipe(response)) {
  const server = createServer(handle);
  const connected = vi.fn();
  await once(server.on('connection', connected).listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const { port } = server.address();
  return { server, port, connected, url: `http://127.0.0.1:${port}` };
}

test.each(['127.0.0.1', '2130706433', '0x7f.1', '[::ffff:127.0.0.1]', 'inside.test'])(
  'loopback spelled %s is never dialled',
  async (host) => {
    const { port, connected } = await start();
    const http = client([]);
    const blocked = { reason: 'Blocked', next: expect.stringContaining('allowedHosts') };
    await expect(http.request(`http://${host}:${port}`)).rejects.toMatchObject(blocked);
    await expect(http.socket(`ws://${host}:${port}`)).rejects.toMatchObject(blocked);
    expect(connected).not.toHaveBeenCalled();
  },
);

test('allowing a host and port allows no other port', async () => {
  const [allowed, other] = [await start(), await start()];
  const http = client([`127.0.0.1:${allowed.port}`]);
  expect(String((await http.request(allowed.url, { method: 'POST', body: 'hi' })).body)).toBe('hi');
  await expect(http.request(other.url)).rejects.toMatchObject({ reason: 'Blocked' });
});

test('allowing *.DOMAIN allows the names right under it, and no others', async () => {
  const { port } = await start();
  const http = client(['*.in.test', '*.0.0.1']);
  expect((await http.request(`http://a.in.test:${port}`)).status).toBe(200);
  for (const host of ['in.test', 'a.b.in.test', 'a.main.test', '127.0.0.1'])
    await expect(http.request(`http://${host}:${port}`), host).rejects.toMatchObject({ reason: 'Blocked' });
});

test('a name is resolved once, and that answer is dialled', async () => {
  const { port } = await start();
  const resolve = vi.fn(loopback);
  expect((await client(['peer.test'], resolve).request(`http://peer.test:${port}`)).status).toBe(200);
  expect(resolve).toHaveBeenCalledTimes(1);
});

test('other schemes and URLs with credentials are refused', async () => {
  const { port } = await start();
  for (const url of [`ftp://127.0.0.1:${port}`, `http://user:secret@127.0.0.1:${port}`, 'nonsense']) {
    await expect(client(['127.0.0.1']).request(url)).rejects.toMatchObject({ reason: 'Blocked' });
  }
});

test('a redirect is not followed', async () => {
  const target = await start();
  const { url } = await start((_, response) => response.writeHead(302, { location: target.url }).end());
  expect((await client(['127.0.0.1']).request(url)).status).toBe(302);
  expect(target.connected).not.toHaveBeenCalled();
});

test('a reply is capped in size', async () => {
  const { url } = await start((_, response) => response.end('x'.repeat(100)));
  const http = client(['127.0.0.1']);
  expect((await http.request(url, { maxBytes: 100 })).body).toHaveLength(100);
  await expect(http.request(url, { maxBytes: 99 })).rejects.toThrow('over 99 bytes');
});

test('a reply that never ends, a reply cut short and a name with no address are unreachable', async () => {
  const endless = await start((_, response) => response.write('x'));
  const cut = await start((_, response) => response.write('x', () => response.destroy()));
  const http = client(['127.0.0.1'], async () => []);
  const unreachable = { reason: 'Unreachable' };
  await expect(http.request(endless.url, { timeoutMs: 20 })).rejects.toMatchObject(unreachable);
  await expect(http.request(cut.url)).rejects.toMatchObject(unreachable);
  await expect(http.request('http://nowhere.test')).rejects.toMatchObject(unreachable);
});

test('closing fails the calls under way, and later ones', async () => {
  const http = client(['127.0.0.1']);
  const { url } = await start(() => http.close());
  await expect(http.request(url)).rejects.toMatchObject({ reason: 'Unreachable' });
  await expect(http.request(url)).rejects.toThrow('closed');
});

test('a socket holds back its first message until it is resumed', async () => {
  const { server, url } = await start();
  new WebSocketServer({ server }).on('connection', (peer) => peer.send('first'));
  const socket = await client(['127.0.0.1']).socket(url);
  await new Promise(setImmediate);
  const message = once(socket, 'message');
  socket.resume();
  expect(String(await message)).toMatch(/^first/);
});

test('a burst takes turns on a few connections, and holds up no call of another kind', async () => {
  const held = [];
  const { url, connected } = await start((request, response) =>
    request.method === 'GET' ? held.push(response) : response.end(),
  );
  const http = client(['127.0.0.1']);
  const burst = Promise.all(Array.from({ length: 100 }, () => http.request(url)));
  await expect.poll(() => held).toHaveLength(AT_ONCE.reads);
  await http.request(url, { method: 'POST' });
  expect(held).toHaveLength(AT_ONCE.reads);
  const answer = () => (held.forEach((response) => response.end()), held.length);
  await expect.poll(answer).toBe(100);
  await burst;
  expect(connected.mock.calls.length).toBeLessThan(3 * AT_ONCE.reads);
});

test.each([
  ['their server is silent', 50, 'no answer within'],
  ['the client closes', 60_000, 'has been closed'],
])('calls that wait for their turn fail when %s', async (_, timeoutMs, message) => {
  const asked = vi.fn();
  const { url } = await start(asked);
  const http = client(['127.0.0.1']);
  const first = Promise.allSettled(Array.from({ length: AT_ONCE.reads }, () => http.request(url)));
  await expect.poll(() => asked.mock.calls).toHaveLength(AT_ONCE.reads);
  const last = http.request(url, { timeoutMs });
  if (timeoutMs > 50) http.close();
  await expect(last).rejects.toThrow(message);
  http.close();
  await first;
  expect(asked).toHaveBeenCalledTimes(AT_ONCE.reads);
});

import { once } from 'node:events';
import { request } from 'node:http';
import { expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { FakeClock } from '../../test/support/clock.ts';
import { startNetwork } from '../../test/support/network.ts';
import { SUBSCRIBE_REPOS } from './firehose/frames.ts';
import { RepoStore } from './pds/repo-store.ts';

// To a server at 127.0.0.1, the rest of loopback looks like other hosts.
const [OWN, GREEDY, OTHER] = ['127.0.0.1', '127.0.0.2', '127.0.0.3'];

async function statusFor(localAddress, url, body?) {
  const outgoing = request(url, { localAddress, method: body ? 'POST' : 'GET', agent: false });
  const [response] = await once(outgoing.end(JSON.stringify(body)), 'response');
  return response.resume().statusCode;
}

test('a host that guesses passwords or exports too much holds up only itself', async () => {
  const { pdsUrl, newCredentials } = await startNetwork({ clock: new FakeClock() });
  const { did, handle, password } = await newCredentials();
  const signIn = (from, body) => statusFor(from, `${pdsUrl}/xrpc/com.atproto.server.createSession`, body);
  for (let n = 0; n < 10; n++) expect(await signIn(GREEDY, { identifier: handle, password: 'no' })).toBe(401);
  const right = { identifier: did, password };
  expect([await signIn(GREEDY, right), await signIn(OTHER, right)]).toEqual([429, 200]);

  const size = vi.spyOn(RepoStore.prototype, 'size').mockReturnValue(200 * 2 ** 20);
  onTestFinished(() => size.mockRestore());
  const statuses = [];
  for (const from of [GREEDY, GREEDY, OTHER, OWN, OWN])
    statuses.push(await statusFor(from, `${pdsUrl}/xrpc/com.atproto.sync.getRepo?did=${did}`));
  expect(statuses).toEqual([200, 429, 200, 200, 200]);
});

test('one host cannot take every place on the firehose', async () => {
  const { pdsUrl } = await startNetwork();
  const open = (localAddress) =>
    once(new WebSocket(`${pdsUrl}/xrpc/${SUBSCRIBE_REPOS}`, { localAddress }), 'open');
  await Promise.all(Array.from({ length: 32 }, () => open(GREEDY)));
  await expect(open(GREEDY)).rejects.toThrow('503');
  await open(OTHER);
});

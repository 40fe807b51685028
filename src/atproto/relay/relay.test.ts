import { toBytes } from '@atcute/cbor';
import { expect, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { FakeClock } from '../../../test/support/clock.ts';
import { subscribe } from '../../../test/support/firehose.ts';
import { log } from '../../../test/support/log.ts';
import { serve, startNetwork } from '../../../test/support/network.ts';
import { scratch } from '../../../test/support/scratch.ts';
import { streamServer } from '../../../test/support/stream-server.ts';
import { PULSE } from '../../net/pulse.ts';
import { signCommit, writeCar } from '../commit.ts';
import { errorFrame, messageFrame } from '../firehose/frames.ts';
import { generateSecret, importKey } from '../keys.ts';
import { newTid, recordCid } from '../records.ts';
import { listReposByCollection } from '../repos.ts';
import { createRelay } from './relay.ts';

const [A, B, C] = ['com.example.a', 'com.example.b', 'com.example.c'];

test('a repo is listed while it holds a record, and an idle relay has no timer', async () => {
  const clock = new FakeClock();
  const { http, relayUrl, newAccount } = await startNetwork({ clock });
  const account = await newAccount();
  const holders = (collection) => listReposByCollection(http, relayUrl, collection);
  await Promise.all([account.put(A, '1', {}), account.put(A, '2', {}), account.put(B, '1', {})]);
  await expect.poll(() => holders(B)).toEqual([account.did]);
  await account.remove(A, '1');
  await account.remove(B, '1');
  await expect.poll(() => holders(B)).toEqual([]);
  expect(await holders(A)).toEqual([account.did]);
  expect(clock.pending).toEqual([]);
});

test('each commit is passed on once, across restarts of the relay and of its source', async () => {
  const { http, relayUrl, relay, pds, newAccount } = await startNetwork();
  const account = await newAccount();
  await account.put(A, '1', {});
  await expect.poll(() => listReposByCollection(http, relayUrl, A)).toEqual([account.did]);
  await relay.stop();
  await account.put(A, '2', {});
  await relay.start();
  const stream = await subscribe(http, relayUrl, 'cursor=0');
  await pds.stop();
  await pds.start();
  await account.put(A, '3', {});
  await expect.poll(stream.paths).toEqual([`${A}/1`, `${A}/2`, `${A}/3`]);
  expect(stream.frames.map(({ body }) => body.seq)).toEqual([1, 2, 3, 4, 5, 6]);
});

test('a source that falls silent is dialled again', async () => {
  const clock = new FakeClock();
  const { http, directory } = await startNetwork({ clock });
  const source = Object.assign(await streamServer(clock), { answersPings: false });
  await serve(() => createRelay({ dir: scratch(), sources: [source.url], directory, http, clock, log }));
  await expect.poll(() => clock.pending).toEqual([PULSE]);
  await clock.advance(2 * PULSE);
  await expect.poll(() => clock.advance(100).then(() => source.requests)).toHaveLength(2);
});

/** A relay whose source answers queries as a real PDS does, but streams only the frames that the test sends. */
async function startScripted() {
  const { http, clock, directory, pdsUrl, newAccount } = await startNetwork();
  const account = await newAccount();
  for (const collection of [A, B, C]) await account.put(collection, '1', {});
  const real = await subscribe(http, pdsUrl, 'cursor=2');
  await expect.poll(() => real.frames).toHaveLength(4);

  const sockets = new WebSocketServer({ noServer: true });
  const connections = [];
  const queries = [];
  const source = await serve(() => ({
    async fetch(request) {
      const { pathname, search } = new URL(request.url);
      queries.push(pathname.split('.').at(-1));
      return new Response((await http.request(pdsUrl + pathname + search)).body);
    },
    upgrade: (request, socket, head) =>
      sockets.handleUpgrade(request, socket, head, (opened) =>
        connections.push({ socket: opened, url: request.url }),
      ),
  }));
  const dir = scratch();
  const relay = await serve(() => createRelay({ dir, sources: [source.url], directory, http, clock, log }));
  const stream = await subscribe(http, relay.url);
  await expect.poll(() => connections).toHaveLength(1);
  return {
    clock,
    did: account.did,
    commits: real.frames.map(({ body }) => body),
    connections,
    queries,
    stream,
    send: (...commits) =>
      commits.forEach((body) => connections.at(-1).socket.send(messageFrame('#commit', body))),
    holders: (collection) => listReposByCollection(http, relay.url, collection),
  };
}

test('gaps in numbering and repeats are harmless', async () => {
  const { commits, send, stream, queries } = await startScripted();
  send(...commits.flatMap((body) => [body, body]).map((body, n) => ({ ...body, seq: 10 * (n + 1) })));
  await expect.poll(stream.paths).toEqual([`${A}/1`, `${B}/1`, `${C}/1`]);
  expect(queries).toEqual([]);
});

test('a lost commit makes the relay read the repo, and say so', async () => {
  const { did, commits, send, stream, holders } = await startScripted();
  send(commits[0], commits[1], commits[3]);
  await expect.poll(() => holders(B)).toEqual([did]);
  await expect
    .poll(() => stream.frames.at(-1))
    .toMatchObject({ type: '#sync', body: { did, rev: commits[3].rev } });
});

test('an outdated cursor makes it read the repos that have moved on', async () => {
  const { did, connections, holders } = await startScripted();
  connections[0].socket.send(messageFrame('#info', { name: 'OutdatedCursor' }));
  await expect.poll(() => holders(C)).toEqual([did]);
});

test('a future cursor makes it start over', async () => {
  const { did, commits, send, connections, holders } = await startScripted();
  send(commits[0]);
  connections[0].socket.close();
  await expect.poll(() => connections[1]?.url).toMatch(/cursor=3$/);
  connections[1].socket.send(errorFrame('FutureCursor', ''));
  connections[1].socket.close();
  await expect.poll(() => connections[2]?.url).toMatch(/cursor=0$/);
  await expect.poll(() => holders(C)).toEqual([did]);
});

test('forged and malformed commits are dropped, and the stream goes on', async () => {
  const { clock, did, commits, send, stream, holders } = await startScripted();
  const head = await signCommit(
    { did, rev: newTid(clock), data: recordCid({}) },
    await importKey(generateSecret()),
  );
  const forged = { ...commits[2], rev: head.rev, blocks: toBytes(await writeCar(head, [])) };
  send(commits[0], forged, { ...commits[2], blocks: toBytes(Buffer.from('junk')) }, { seq: 5 }, commits[1]);
  await expect.poll(stream.paths).toEqual([`${A}/1`]);
  expect(await holders(B)).toEqual([]);
});

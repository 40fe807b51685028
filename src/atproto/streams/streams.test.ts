import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { FakeClock } from '../../../test/support/clock.ts';
import { log } from '../../../test/support/log.ts';
import { loopbackHttp } from '../../../test/support/network.ts';
import { scratch } from '../../../test/support/scratch.ts';
import { streamServer } from '../../../test/support/stream-server.ts';
import { HOUR, MINUTE, SECOND } from '../../host/clock.ts';
import { messageFrame } from '../firehose/frames.ts';
import { recordCid } from '../records.ts';
import { MAX_WAITING } from './hints.ts';
import { followStreams } from './streams.ts';

const WANTED = 'com.example.wanted';
const ref = (rkey, { did = 'did:web:a.test', collection = WANTED } = {}) => ({
  uri: `at://${did}/${collection}/${rkey}`,
  cid: recordCid({ rkey }),
});
const poll = (read) => expect.poll(read, { interval: 2 });

async function follow(protocol = 'firehose', stored?) {
  const [clock, dir, http] = [new FakeClock(), scratch(), loopbackHttp()];
  const server = await streamServer(clock);
  const file = join(dir, 'cursors.json');
  if (stored) writeFileSync(file, stored(`${protocol} ${server.url}`, clock));
  const seen = { taken: [], catchUps: [], status: undefined, before: async () => {} };
  const consumer = {
    collections: [WANTED],
    wants: () => true,
    take: async (hint) => void (await seen.before(hint), seen.taken.push(hint.uri.split('/').pop())),
    trusts: async (did) => did === 'did:web:a.test',
    catchUp: (surely) => seen.catchUps.push(surely),
    report: ([status]) => (seen.status = status),
  };
  let stopping;
  const start = () => {
    stopping = new AbortController();
    const parts = { http, clock, log, signal: stopping.signal };
    return followStreams({ sources: [{ protocol, url: server.url }], dir }, consumer, parts);
  };
  onTestFinished(() => stopping.abort());
  await start();
  return Object.assign(seen, {
    clock,
    server,
    file,
    restart: () => (stopping.abort(), start()),
    cursor: () => server.requests.at(-1).searchParams.get('cursor'),
    reconnected: (count = 2) =>
      poll(() => clock.advance(100).then(() => [server.requests.length, seen.status.state])).toEqual([
        count,
        'Following',
      ]),
  });
}

test.each([
  ['firehose', `wantedCollections=${WANTED}`],
  ['jetstream', `wantedCollections=${WANTED}`],
  ['jetstream-v2', `collections=${WANTED}&kinds=commit`],
])('%s: each wanted record is taken once, and junk is passed over', async (protocol, search) => {
  const stream = await follow(protocol);
  const { server, clock } = stream;
  expect(server.requests[0].search).toBe(`?${search}`);
  for (const junk of ['', '{}', '[]', '{"payload":7}', Buffer.from([0xff, 0])]) server.send(junk);
  server.announce(ref('x', { collection: 'com.example.other' }));
  for (const rkey of ['a', 'a', 'b', 'a', 'c']) server.announce(ref(rkey));
  await poll(() => stream.taken).toEqual(['a', 'b', 'c']);
  await stream.restart();
  expect(Number(stream.cursor())).toBe(protocol === 'firehose' ? 6 : (clock.now() - 5 * SECOND) * 1000);
});

test('the cursor is stored only as far as the work is done, and not for events of no interest', async () => {
  const stream = await follow();
  const { server, clock } = stream;
  server.announce(ref('x', { collection: 'com.example.other' }), { at: clock.now() - MINUTE });
  await poll(() => clock.advance(SECOND).then(() => stream.status.lagSeconds)).toBe(64);
  expect(existsSync(stream.file)).toBe(false);

  stream.before = ({ uri }) => (uri.endsWith('slow') ? new Promise(() => {}) : undefined);
  server.announce(ref('a'));
  server.announce(ref('slow', { did: 'did:web:slow.test' }));
  server.announce(ref('b'));
  await poll(() => stream.taken).toEqual(['a', 'b']);
  expect(existsSync(stream.file)).toBe(false);
  await clock.advance(5 * SECOND);
  expect(JSON.parse(readFileSync(stream.file, 'utf8'))).toEqual({
    version: 1,
    cursors: { [`firehose ${server.url}`]: 2 },
  });
  await stream.restart();
  expect(stream.cursor()).toBe('2');
});

test("many strangers whose repos hang stop no stream, and lose none of a trusted author's burst", async () => {
  const stream = await follow();
  stream.before = ({ uri }) => (uri.includes('/did:web:slow') ? new Promise(() => {}) : undefined);
  for (let n = 0; n < 40 * MAX_WAITING.stranger; n++)
    stream.server.announce(ref(`${n}`, { did: `did:web:slow${n % 40}.test` }));
  const burst = Array.from({ length: 4 * MAX_WAITING.stranger }, (_, n) => `${n}`);
  for (const rkey of burst) stream.server.announce(ref(rkey));
  await poll(() => stream.taken.length).toBe(burst.length);
  expect(stream.taken).toEqual(burst);
});

test('a gap stalls nothing, and is looked into', async () => {
  const stream = await follow();
  stream.server.announce(ref('a'), { seq: 1 });
  stream.server.announce(ref('b'), { seq: 50 });
  await poll(() => stream.taken).toEqual(['a', 'b']);
  expect(stream.catchUps).toEqual([true]);
  await poll(() => stream.clock.advance(SECOND).then(() => stream.catchUps)).toContain(false);
});

test('an outdated cursor brings a catch-up, and a future one a new start', async () => {
  const stream = await follow('firehose', (key) => JSON.stringify({ version: 1, cursors: { [key]: 900 } }));
  expect([stream.cursor(), stream.catchUps]).toEqual(['900', [true]]);
  stream.server.send(messageFrame('#info', { name: 'OutdatedCursor' }));
  await poll(() => stream.catchUps).toEqual([true, true]);
  stream.server.fail('FutureCursor');
  await poll(() => stream.status).toMatchObject({ state: 'Down', message: 'the server said FutureCursor' });
  await stream.reconnected();
  expect([stream.cursor(), stream.catchUps]).toEqual([null, [true, true, true]]);
  stream.server.announce(ref('a'));
  await poll(() => stream.taken).toEqual(['a']);
});

test.each([
  [HOUR, 0],
  [-HOUR, -15 * MINUTE],
])('a time for a cursor that is off by %d ms is brought within reach', async (offset, expected) => {
  const stream = await follow('jetstream', (key, clock) =>
    JSON.stringify({ version: 1, cursors: { [key]: (clock.now() + offset) * 1000 } }),
  );
  expect(Number(stream.cursor()) / 1000 - stream.clock.now()).toBe(expected - 5 * SECOND);
});

test.each(['{"version":1,"curs', '{"version":2,"cursors":{}}', 'null'])('%s is no cursor', async (text) => {
  const stream = await follow('firehose', () => text);
  expect([stream.cursor(), stream.status.state]).toEqual([null, 'Following']);
});

test('a long replay of old events is given up for a catch-up', async () => {
  const stream = await follow('firehose', (key) => JSON.stringify({ version: 1, cursors: { [key]: 0 } }));
  const other = ref('x', { collection: 'com.example.other' });
  for (let count = 0; count <= 10_000; count++)
    stream.server.announce(other, { at: stream.clock.now() - HOUR });
  await poll(() => stream.status.message).toBe('it was too far behind to replay');
  await stream.reconnected();
  expect(stream.cursor()).toBeNull();
});

test('a silent connection is given up, and a server that is away is tried ever more rarely', async () => {
  const stream = await follow();
  const { server, clock } = stream;
  server.answersPings = false;
  await clock.advance(20 * SECOND);
  await poll(() => stream.status).toMatchObject({ state: 'Down', message: 'the connection went silent' });
  await server.service.stop();
  const waits = [];
  while (waits.length < 9) {
    await poll(() => clock.pending).toHaveLength(1);
    waits.push(clock.pending[0]);
    await clock.advance(clock.pending[0] + 1);
  }
  expect(waits[0]).toBeLessThanOrEqual(SECOND / 4);
  expect(waits[8]).toBeGreaterThan(20 * SECOND);
  expect(waits[8]).toBeLessThanOrEqual(30 * SECOND);
});

test('a hint that fails is tried again, and one that keeps failing is left to a catch-up', async () => {
  const stream = await follow();
  let failures = 1;
  stream.before = async ({ uri }) => {
    if (uri.endsWith('never') || failures-- > 0) throw new Error('the repo is down');
  };
  for (const rkey of ['a', 'never', 'b']) stream.server.announce(ref(rkey));
  await poll(() => stream.clock.advance(SECOND).then(() => stream.catchUps)).toContain(false);
  expect(stream.taken).toEqual(['a', 'b']);
});

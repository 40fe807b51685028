import { toBytes } from '@atcute/cbor';
import { expect, test } from 'vitest';
import { subscribe } from '../../../test/support/firehose.ts';
import { loopbackHttp, serve } from '../../../test/support/network.ts';
import { scratch } from '../../../test/support/scratch.ts';
import { openDatabase } from '../server.ts';
import { EVENT_TABLES, EventLog } from './event-log.ts';
import { Firehose } from './firehose.ts';

const large = { body: { padding: toBytes(new Uint8Array(1_000_000)) } };

async function start() {
  const db = openDatabase(scratch(), 'events', [EVENT_TABLES]);
  const events = new EventLog(db);
  const firehose = new Firehose(events);
  const close = () => {
    firehose.close();
    db.close();
  };
  const { url } = await serve(() => ({ upgrade: firehose.upgrade, close }));
  const http = loopbackHttp();
  const emit = (event) =>
    db.write(() => events.append({ type: '#commit', did: 'did:web:a.test', body: {}, ...event }));
  return { firehose, emit, open: (search) => subscribe(http, url, search) };
}

const numbers = ({ frames }) => frames.map(({ body }) => body.seq ?? body.name ?? body.error);

test('a cursor resumes just after its event, and without one the stream starts now', async () => {
  const { emit, open } = await start();
  await Promise.all([emit(), emit()]);
  const streams = [await open('cursor=0'), await open('cursor=1'), await open('cursor=2'), await open()];
  await emit();
  await expect.poll(() => streams.map(numbers)).toEqual([[1, 2, 3], [2, 3], [3], [3]]);
});

test('a cursor in the future ends the stream, and a malformed one is refused', async () => {
  const { open } = await start();
  const stream = await open('cursor=1');
  await stream.closed;
  expect(stream.frames).toMatchObject([{ type: 'error', body: { error: 'FutureCursor' } }]);
  await expect(open('cursor=soon')).rejects.toThrow('400');
});

test('history is bounded, and a cursor from before it is told so', async () => {
  const { emit, open } = await start();
  await Promise.all(Array.from({ length: 11 }, () => emit(large)));
  const [outdated, oldest] = [await open('cursor=1'), await open('cursor=2')];
  const kept = [3, 4, 5, 6, 7, 8, 9, 10, 11];
  await expect.poll(() => [outdated, oldest].map(numbers)).toEqual([['OutdatedCursor', ...kept], kept]);
});

test('a subscriber that stops reading is cut off', async () => {
  const { firehose, emit, open } = await start();
  const stream = await open();
  stream.socket.pause();
  while (firehose.hasSubscribers) await emit(large);
  stream.socket.resume();
  await stream.closed;
  expect(numbers(stream).at(-1)).toBe('ConsumerTooSlow');
});

test('filters pick events by collection and by DID', async () => {
  const { emit, open } = await start();
  await emit({ collections: ['com.example.a'] });
  await emit({ collections: ['org.example.b'], did: 'did:web:b.test' });
  await emit({ type: '#identity', did: 'did:web:b.test' });
  const filters = ['wantedCollections=org.example.b', 'wantedCollections=com.*', 'wantedDids=did:web:b.test'];
  const streams = await Promise.all(filters.map((filter) => open(`cursor=0&${filter}`)));
  await expect
    .poll(() => streams.map(numbers))
    .toEqual([
      [2, 3],
      [1, 3],
      [2, 3],
    ]);
});

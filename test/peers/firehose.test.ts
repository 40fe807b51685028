import { toBytes } from '@atcute/cbor';
import { parseCid } from '@atproto/lex-data';
import { cborToLex, MemoryBlockstore, MST, readCarWithRoot } from '@atproto/repo';
import { Firehose, MemoryRunner } from '@atproto/sync';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { messageFrame } from '../../src/atproto/firehose/frames.ts';
import { subscribe } from '../support/firehose.ts';
import { serve, startNetwork } from '../support/network.ts';
import { create, edited, garbled, keys, NOTE, remove, resolverOf, update } from './support.ts';

/** Their consumer, which checks each frame against the lexicon and each write against its signed commit. */
function consume(network, url, startCursor = 0) {
  const [events, errors] = [[], []];
  const firehose = new Firehose({
    service: url.replace('http', 'ws'),
    idResolver: resolverOf(network),
    unauthenticatedCommits: false,
    // To check a handle, it would ask DNS and the web.
    unauthenticatedHandles: true,
    handleEvent: (event) => void events.push(event),
    onError: (error) => errors.push(error),
    runner: new MemoryRunner({ startCursor, concurrency: 1 }),
    subscriptionReconnectDelay: 50,
  });
  void firehose.start();
  onTestFinished(() => firehose.destroy());
  const writes = () =>
    events
      .filter(({ rkey }) => rkey)
      .map(({ event, collection, rkey, record }) => ({ action: event, collection, rkey, value: record }));
  async function expectWrites(expected) {
    await expect.poll(() => errors.length > 0 || writes().length >= expected.length).toBe(true);
    expect(errors).toEqual([]);
    expect(writes()).toEqual(expected);
  }
  return { events, errors, writes, expectWrites };
}

/** The bodies of the first `count` commits that have writes. */
async function commitsOf({ http }, url, count) {
  const { frames } = await subscribe(http, url, 'cursor=0');
  const commits = () => frames.map(({ body }) => body).filter(({ ops }) => ops?.length > 0);
  await expect.poll(() => commits().length).toBe(count);
  return commits();
}

/** The root that their tree arrives at by undoing `ops`, given no blocks but the event's own. */
async function undo({ blocks: car, ops }) {
  const { root, blocks } = await readCarWithRoot(car.buf);
  const { data } = cborToLex(blocks.get(root));
  let tree = MST.load(new MemoryBlockstore(blocks), data);
  for (const { action, path, prev } of ops.toReversed()) {
    const cid = prev && parseCid(prev.$link);
    if (action === 'create') tree = await tree.delete(path);
    else tree = await (action === 'update' ? tree.update(path, cid) : tree.add(path, cid));
  }
  return String(await tree.getPointer());
}

const KEYS = keys(200);
const every = (step, offset) => KEYS.filter((_, index) => index % step === offset);

/** Single writes and batches, which grow a tree of several levels and then empty it. */
const COMMITS = [
  [create('one')],
  [update('one')],
  [remove('one')],
  every(2, 0).map(create),
  ...every(4, 1).map((rkey) => [create(rkey)]),
  [...every(4, 0).map(update), ...every(4, 3).map(create), ...every(4, 2).map(remove)],
  ...every(4, 0).map((rkey) => [remove(rkey)]),
  every(2, 1).map(remove),
];

describe.each(['pds', 'relay'])('the firehose of our %s', (server) => {
  async function start() {
    const network = await startNetwork();
    return { network, url: network[server].url, account: await network.newAccount() };
  }

  test('announces an account, and every write verifies', async () => {
    const { network, url, account } = await start();
    const { did } = account;
    const { events, expectWrites } = consume(network, url);
    await expect
      .poll(() => events)
      .toMatchObject([
        { event: 'identity', did, didDocument: { id: did } },
        { event: 'account', did, active: true },
      ]);
    for (const writes of COMMITS) await account.write(writes);
    await expectWrites(COMMITS.flat());
  });

  test('carries enough of the tree to undo each commit', async () => {
    const { network, url, account } = await start();
    for (const writes of COMMITS) await account.write(writes);
    for (const commit of await commitsOf(network, url, COMMITS.length)) {
      expect(await undo(commit)).toBe(commit.prevData.$link);
      expect(await undo({ ...commit, ops: commit.ops.slice(1) }).catch(String)).not.toBe(
        commit.prevData.$link,
      );
    }
  });

  test('resumes after a cursor, with nothing lost or repeated', async () => {
    const { network, url, account } = await start();
    await account.write([create('before')]);
    const first = consume(network, url);
    await first.expectWrites([create('before')]);
    const cursor = first.events.at(-1).seq;

    await account.write([create('missed')]);
    await first.expectWrites([create('before'), create('missed')]);
    const second = consume(network, url, cursor);
    await account.write([create('after')]);
    await second.expectWrites([create('missed'), create('after')]);
    expect(second.events[0].seq).toBe(cursor + 1);
  });

  test('is picked up again after a restart', async () => {
    const { network, url, account } = await start();
    const { writes } = consume(network, url);
    await account.write([create('before')]);
    await expect.poll(writes).toEqual([create('before')]);
    await network[server].stop();
    await network[server].start();
    await account.write([create('after')]);
    await expect.poll(writes).toEqual([create('before'), create('after')]);
  });

  test('refuses a cursor from the future, in words that they know', async () => {
    const { network, url } = await start();
    const { errors } = consume(network, url, 1000);
    await expect.poll(() => errors[0]?.cause.error).toBe('FutureCursor');
  });

  test('is not believed once it has been tampered with', async () => {
    const { network, url, account } = await start();
    const stranger = await network.newAccount();
    await account.write([create('forged')]);
    await account.write([create('honest')]);
    const [victim, honest] = await commitsOf(network, url, 2);
    const car = victim.blocks.buf;
    const resigned = await edited(car, (blocks, root) =>
      blocks.add({ ...cborToLex(blocks.get(root)), rev: honest.rev }),
    );
    const bodies = [
      { ...victim, rev: 7 },
      { ...victim, blocks: toBytes(garbled(car, 'forged')) },
      { ...victim, blocks: toBytes(resigned) },
      { ...victim, repo: stranger.did },
      // This one is dropped without an error.
      { ...victim, ops: [{ action: 'delete', path: `${NOTE}/forged`, cid: null }] },
      honest,
    ];
    const sockets = new WebSocketServer({ noServer: true });
    const forger = await serve(() => ({
      fetch: () => new Response(),
      upgrade: (request, socket, head) =>
        sockets.handleUpgrade(request, socket, head, (opened) => {
          for (const body of bodies) opened.send(messageFrame('#commit', body));
        }),
    }));

    const { errors, writes } = consume(network, forger.url);
    await expect.poll(writes).toEqual([create('honest')]);
    expect(errors.map(({ cause }) => cause.message)).toEqual(
      [/at \$\.rev/, /Not a valid CID/, /Invalid signature/, /Invalid repo did/].map((why) =>
        expect.stringMatching(why),
      ),
    );
  });
});

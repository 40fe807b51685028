import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { toBytes } from '@atcute/cbor';
import { fromString, toCidLink } from '@atcute/cid';
import { WebSocketServer } from 'ws';
import { messageFrame } from '../src/atproto/firehose/frames.ts';
import { recordCid } from '../src/atproto/records.ts';
import { followStreams } from '../src/atproto/streams/streams.ts';
import { systemClock as clock } from '../src/host/clock.ts';
import type { Log } from '../src/host/log.ts';
import { NSID } from '../src/market/nsid.ts';
import { guardedHttp } from '../src/net/http.ts';
import { type Figure, medians } from './measure.ts';

const EVENTS = 20_000;
const ROUNDS = 5;

const nothing = () => {};
const log: Log = { debug: nothing, info: nothing, warn: nothing, error: nothing, child: () => log };

/** How fast a bidder gets through a firehose of other people's commits, to the one request at its end. */
export async function streams(dir: string): Promise<Figure[]> {
  const cid = toCidLink(fromString(recordCid({})));
  const blocks = toBytes(randomBytes(4096));
  const frames = Array.from({ length: EVENTS }, (_, index) => {
    const collection = index === EVENTS - 1 ? NSID.rfp : 'app.bsky.feed.like';
    const ops = [{ action: 'create', path: `${collection}/3kabcdefghijk`, cid }];
    const [rev, time] = ['3kabcdefghijk', new Date().toISOString()];
    const rest = { rev, since: rev, commit: cid, prevData: cid, blobs: [], tooBig: false, rebase: false };
    return messageFrame('#commit', { seq: index + 1, repo: 'did:web:a.test', time, ops, blocks, ...rest });
  });
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  server.on('connection', (socket) => frames.forEach((frame) => socket.send(frame)));
  await once(server, 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const http = guardedHttp(['127.0.0.1']);

  const rate = (run: (done: () => void, signal: AbortSignal) => Promise<void>) => async () => {
    const stopping = new AbortController();
    const began = performance.now();
    await new Promise<void>((done, fail) => void run(done, stopping.signal).catch(fail));
    const seconds = (performance.now() - began) / 1000;
    stopping.abort();
    return EVENTS / seconds;
  };
  const { ours, bare } = await medians(ROUNDS, {
    ours: rate((done, signal) =>
      followStreams(
        { sources: [{ protocol: 'firehose', url }], dir },
        {
          collections: [NSID.rfp],
          wants: () => true,
          take: async () => done(),
          trusts: async () => true,
          catchUp: nothing,
          report: nothing,
        },
        { http, clock, log, signal },
      ),
    ),
    bare: rate(async (done) => {
      let count = 0;
      (await http.socket(url)).on('message', () => ++count === EVENTS && done()).resume();
    }),
  });
  http.close();
  server.close();
  const floor = { value: bare, of: 'only counting the messages' };
  return [
    {
      what: 'Skipping unrelated firehose events',
      value: ours,
      unit: '/s',
      floor,
      target: 5000,
      moreIsBetter: true,
    },
  ];
}

import { CidLinkWrapper } from '@atcute/cbor';
import { SECOND } from '../../host/clock.ts';
import * as z from '../../host/zod.ts';
import type { StreamProtocol } from '../../kinds/delivery.ts';
import { readFrame, SUBSCRIBE_REPOS } from '../firehose/frames.ts';
import { parseJson } from '../json.ts';
import { atUri, type StrongRef } from '../records.ts';
import { Did, RecordKey } from '../syntax.ts';

/** What one message of a stream says. None of it is verified. */
export interface Item {
  /** The cursor that resumes after it. */
  position?: number;
  /** When the server saw it, in milliseconds since the epoch. */
  time?: number;
  /** The records of the wanted collections that it says were written. */
  hints: StrongRef[];
  /** Events were lost: `OutdatedCursor` or `FutureCursor`. Any other name is why the server ends the stream. */
  notice?: string;
}

export interface Dialect {
  /** Whether positions count events. Otherwise they are times, in microseconds. */
  counts: boolean;
  url(origin: string, collections: readonly string[], cursor?: number): URL;
  /** Throws if the message is malformed. */
  read(message: Buffer, collections: readonly string[]): Item;
}

const SUBSCRIBE_EVENTS = 'network.bsky.jetstream.subscribeEvents';
/** A Jetstream's times are not strictly in order, so it is resumed a little early. */
const OVERLAP_MICROS = 5 * SECOND * 1000;

const Position = z.int().min(0);
const Notice = z.string().regex(/^\w{1,64}$/);
const Change = z.object({
  did: Did,
  collection: z.string(),
  rkey: RecordKey,
  cid: z.string().regex(/^b[a-z2-7]{8,128}$/),
});
const Operations = z.array(z.object({ path: z.string(), cid: z.instanceof(CidLinkWrapper).nullish() }));

const V1 = z.object({ did: z.string(), time_us: Position, commit: z.looseObject({}).optional() });
const V2 = z.object({
  error: Notice.optional(),
  payload: z
    .looseObject({ name: Notice.optional(), witnessedAt: z.string().optional(), time: z.string().optional() })
    .default({}),
});

export const DIALECTS: Record<StreamProtocol, Dialect> = {
  firehose: {
    counts: true,
    // A server that knows no such filter sends everything.
    url: (origin, wantedCollections, cursor) =>
      urlOf(origin, `/xrpc/${SUBSCRIBE_REPOS}`, { wantedCollections }, cursor),
    read(message, collections) {
      const { type, body } = readFrame(message);
      if (type === 'error' || type === '#info')
        return { hints: [], notice: Notice.parse(body.error ?? body.name) };
      // The blocks are never opened: the record is fetched from its author.
      const hints = (type === '#commit' ? Operations.parse(body.ops) : []).flatMap(({ path, cid }) => {
        const [collection = '', rkey] = path.split('/');
        if (!collections.includes(collection)) return [];
        return hintsOf({ did: body.repo, collection, rkey, cid: cid?.$link }, collections);
      });
      return { position: Position.parse(body.seq), time: timeOf(body.time), hints };
    },
  },

  jetstream: {
    counts: false,
    url: (origin, wantedCollections, cursor) =>
      urlOf(origin, '/subscribe', { wantedCollections }, cursor && cursor - OVERLAP_MICROS),
    read(message, collections) {
      const { did, time_us: position, commit } = V1.parse(parseJson(message.toString()));
      return { position, time: position / 1000, hints: hintsOf({ ...commit, did }, collections) };
    },
  },

  // It takes a time for a cursor too, which unlike its own numbers means the same to every server behind a name.
  'jetstream-v2': {
    counts: false,
    url: (origin, collections, cursor) =>
      urlOf(
        origin,
        `/xrpc/${SUBSCRIBE_EVENTS}`,
        { collections, kinds: ['commit'] },
        cursor && cursor - OVERLAP_MICROS,
      ),
    read(message, collections) {
      const { error, payload } = V2.parse(parseJson(message.toString()));
      const time = timeOf(payload.witnessedAt ?? payload.time);
      const hints = payload.$type === `${SUBSCRIBE_EVENTS}#commit` ? hintsOf(payload, collections) : [];
      return { position: time && time * 1000, time, hints, notice: error ?? payload.name };
    },
  },
};

/** A deletion has no CID, and so gives no hint. */
function hintsOf(change: Record<string, unknown>, collections: readonly string[]): StrongRef[] {
  const found = collections.includes(change.collection as string) && Change.safeParse(change).data;
  return found ? [{ uri: atUri(found.did, found.collection, found.rkey), cid: found.cid }] : [];
}

function timeOf(text: unknown): number | undefined {
  return (typeof text === 'string' && Date.parse(text)) || undefined;
}

function urlOf(origin: string, path: string, filters: Record<string, readonly string[]>, cursor?: number) {
  const url = new URL(path, origin);
  for (const [name, values] of Object.entries(filters))
    for (const value of values) url.searchParams.append(name, value);
  if (cursor !== undefined) url.searchParams.set('cursor', String(Math.max(0, cursor)));
  return url;
}

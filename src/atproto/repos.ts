import { type Clock, systemClock } from '../host/clock.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import { Lru } from '../host/lru.ts';
import * as z from '../host/zod.ts';
import type { Http } from '../net/http.ts';
import { CallQueue } from './call-queue.ts';
import type { Directory } from './directory.ts';
import { allPages } from './pages.ts';
import { parseAtUri, recordCid, type StoredRecord } from './records.ts';
import { Did, RecordValue } from './syntax.ts';
import { jsonOf, type Params, parseReply, query, XrpcError, xrpcUrl } from './xrpc.ts';

const Cursor = z.string().nullish();
const FetchedRecord = z.object({ uri: z.string(), cid: z.string().optional(), value: RecordValue });
const RecordPage = z.object({ records: z.array(FetchedRecord), cursor: Cursor });
const RepoPage = z.object({ repos: z.array(z.object({ did: Did })), cursor: Cursor });

/** Reads anyone's records from the PDS that their DID document names. Every CID is computed here. */
export class Repos {
  readonly #http: Http;
  readonly #directory: Directory;
  readonly #clock: Clock;
  readonly #queues = new Lru<CallQueue>(256);

  constructor({ http, directory, clock = systemClock }: { http: Http; directory: Directory; clock?: Clock }) {
    this.#clock = clock;
    this.#http = http;
    this.#directory = directory;
  }

  /** Undefined only when the author's PDS says that there is no such record. Any doubt throws. */
  async get(uri: string): Promise<StoredRecord | undefined> {
    const { did, collection, rkey } = parseAtUri(uri);
    try {
      const reply = await this.#query(did, 'com.atproto.repo.getRecord', { repo: did, collection, rkey });
      return checked(parseReply(FetchedRecord, reply), { did, collection, rkey });
    } catch (error) {
      if (isRecordNotFound(error)) return undefined;
      throw error;
    }
  }

  /** A whole collection. One of over 10,000 records or 32 MiB throws `TooLarge` instead of being cut short. */
  list(did: string, collection: string): Promise<StoredRecord[]> {
    return allPages(`${collection} of ${did}`, async (cursor) => {
      const params = { repo: did, collection, limit: 100, cursor };
      const page = parseReply(RecordPage, await this.#query(did, 'com.atproto.repo.listRecords', params));
      return {
        items: page.records.map((record) => checked(record, { did, collection })),
        cursor: page.cursor,
      };
    });
  }

  async #query(did: string, nsid: string, params: Params): Promise<unknown> {
    const pds = await this.#directory.service(did, 'atproto_pds');
    if (!pds) throw new TenderError('UnknownIdentity', `${did} does not exist, or names no PDS`);
    try {
      return await this.#ask(pds, nsid, params);
    } catch (error) {
      if (isRecordNotFound(error) || hasReason(error, 'RateLimited')) throw error;
      // The account may have moved since its document was cached.
      const current = await this.#directory.service(did, 'atproto_pds', { fresh: true }).catch(() => pds);
      if (!current || current === pds) throw error;
      return this.#ask(current, nsid, params);
    }
  }

  async #ask(pds: string, nsid: string, params: Params): Promise<unknown> {
    const host = URL.canParse(pds) ? new URL(pds).host : '';
    const queue = this.#queues.get(host) ?? new CallQueue(this.#clock);
    this.#queues.set(host, queue);
    // Nothing is held back from reads, since any of them may be what a release waits for.
    const call = { host, meter: 'calls', priority: 'release' } as const;
    return jsonOf(await queue.run(call, () => this.#http.request(xrpcUrl(pds, nsid, params))));
  }
}

/** The DIDs that, as far as a relay has seen, hold a record in `collection`. */
export function listReposByCollection(http: Http, relayUrl: string, collection: string): Promise<string[]> {
  return allPages(`the list of repos with ${collection}`, async (cursor) => {
    const params = { collection, limit: 1000, cursor };
    const reply = await query(http, relayUrl, 'com.atproto.sync.listReposByCollection', params);
    const page = parseReply(RepoPage, reply);
    return { items: page.repos.map(({ did }) => did), cursor: page.cursor };
  });
}

function isRecordNotFound(error: unknown): boolean {
  return error instanceof XrpcError && error.status < 500 && hasReason(error, 'RecordNotFound');
}

function checked(
  { uri, cid: claimed, value }: z.infer<typeof FetchedRecord>,
  asked: { did: string; collection: string; rkey?: string },
): StoredRecord {
  const { did, collection, rkey } = parseAtUri(uri);
  if (did !== asked.did || collection !== asked.collection || rkey !== (asked.rkey ?? rkey)) {
    throw new TenderError('InvalidRecord', `the PDS of ${asked.did} sent ${uri}, which was not asked for`);
  }
  const cid = recordCid(value);
  if (cid !== (claimed ?? cid)) throw new TenderError('InvalidRecord', `${uri} does not match its CID`);
  return { uri, cid, value };
}

import { decode } from '@atcute/cbor';
import type { Hono } from 'hono';
import * as z from '../../host/zod.ts';
import type { Directory } from '../directory.ts';
import { atUri, type Block, type StoredRecord } from '../records.ts';
import { Nsid, pageSize, RecordKey } from '../syntax.ts';
import { readParams } from '../xrpc-server.ts';
import { XrpcError } from '../xrpc.ts';
import type { Accounts } from './accounts.ts';
import type { RepoStore } from './repo-store.ts';

const RepoParams = z.object({ repo: z.string() });
const GetParams = RepoParams.extend({ collection: Nsid, rkey: RecordKey, cid: z.string().optional() });
const ListParams = RepoParams.extend({
  collection: Nsid,
  limit: pageSize(50, 100),
  cursor: z.string().optional(),
  reverse: z.stringbool().default(false),
});

/** A page ends early once it holds this much, to stay within what a client will read. */
const PAGE_BYTES = 512 * 1024;

interface Parts {
  accounts: Accounts;
  repos: RepoStore;
  directory: Directory;
}

export function serveReads(app: Hono, { accounts, repos, directory }: Parts): void {
  app.get('/xrpc/com.atproto.repo.getRecord', (c) => {
    const { repo, collection, rkey, cid } = readParams(c, GetParams);
    const { did } = accounts.get(repo);
    const block = repos.record(did, collection, rkey);
    if (!block || (cid && cid !== block.cid))
      throw new XrpcError(400, 'RecordNotFound', 'there is no such record');
    return c.json(present(atUri(did, collection, rkey), block));
  });

  app.get('/xrpc/com.atproto.repo.listRecords', (c) => {
    const { repo, collection, limit, cursor, reverse } = readParams(c, ListParams);
    const { did } = accounts.get(repo);
    const after = (rkey?: string) => repos.nextRecord(did, collection, reverse ? 'ASC' : 'DESC', rkey);
    const records: StoredRecord[] = [];
    let size = 0;
    for (let record = after(cursor); record; record = after(record.rkey)) {
      records.push(present(atUri(did, collection, record.rkey), record));
      size += record.bytes.length;
      if (records.length === limit || size >= PAGE_BYTES) return c.json({ records, cursor: record.rkey });
    }
    return c.json({ records });
  });

  app.get('/xrpc/com.atproto.repo.describeRepo', async (c) => {
    const { did, handle } = accounts.get(readParams(c, RepoParams).repo);
    const didDoc = await directory.resolve(did);
    if (!didDoc) throw new XrpcError(400, 'RepoNotFound', 'the DID has been deleted');
    const handleIsCorrect = didDoc.alsoKnownAs.includes(`at://${handle}`);
    return c.json({ did, handle, didDoc, handleIsCorrect, collections: repos.collections(did) });
  });
}

function present(uri: string, { cid, bytes }: Block): StoredRecord {
  return { uri, cid, value: decode(bytes) };
}

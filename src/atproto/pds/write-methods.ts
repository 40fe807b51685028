import type { Context, Hono } from 'hono';
import type { Clock } from '../../host/clock.ts';
import * as z from '../../host/zod.ts';
import { atUri, newTid } from '../records.ts';
import { Nsid, RecordKey, RecordValue } from '../syntax.ts';
import { readBody } from '../xrpc-server.ts';
import { XrpcError } from '../xrpc.ts';
import type { Accounts } from './accounts.ts';
import type { Committer } from './committer.ts';
import { type MarketRules, removed } from './invitation-methods.ts';
import type { Invitations } from './invitations.ts';
import type { Quota } from './quota.ts';
import type { Sessions } from './sessions.ts';
import { encodeRecord, type RecordWrite } from './writes.ts';

const APPLY_WRITES = 'com.atproto.repo.applyWrites';

const Target = z.object({ repo: z.string(), swapCommit: z.string().optional() });
const Address = z.object({ collection: Nsid, rkey: RecordKey });
const Create = Target.extend({ collection: Nsid, rkey: RecordKey.optional(), record: RecordValue });
const Put = Target.extend({ ...Address.shape, record: RecordValue, swapRecord: z.string().nullish() });
const Delete = Target.extend({ ...Address.shape, swapRecord: z.string().optional() });
const BatchItem = z.discriminatedUnion('$type', [
  Address.extend({
    $type: z.literal(`${APPLY_WRITES}#create`),
    rkey: RecordKey.optional(),
    value: RecordValue,
  }),
  Address.extend({ $type: z.literal(`${APPLY_WRITES}#update`), value: RecordValue }),
  Address.extend({ $type: z.literal(`${APPLY_WRITES}#delete`) }),
]);
const Batch = Target.extend({ writes: z.array(BatchItem).max(200) });

interface Parts {
  accounts: Accounts;
  sessions: Sessions;
  committer: Committer;
  invitations: Invitations;
  quota: Quota | undefined;
  rules: MarketRules;
  clock: Clock;
}

export function serveWrites(app: Hono, parts: Parts): void {
  const { accounts, sessions, committer, invitations, quota, rules, clock } = parts;

  /** A removed member can still end its contracts, or its peers would wait for ever. */
  function commit(did: string, writes: RecordWrite[], swapCommit?: string) {
    const isEnding = writes.every(({ collection, block }) => !block || rules.isEnding(collection));
    if (!isEnding && invitations.isRemoved(did)) throw removed();
    quota?.spend(did, writes, isEnding);
    return committer.commit(did, writes, swapCommit);
  }

  /** The request's body, and the DID of the caller, who must own the repo that it names. */
  async function authorize<Input extends z.infer<typeof Target>>(c: Context, schema: z.ZodType<Input>) {
    const did = sessions.caller(c);
    const input = await readBody(c, schema);
    if (accounts.get(input.repo).did !== did) throw new XrpcError(403, 'Forbidden', 'that repo is not yours');
    return { did, ...input };
  }

  app.post('/xrpc/com.atproto.repo.createRecord', async (c) => {
    const { did, collection, rkey = newTid(clock), record, swapCommit } = await authorize(c, Create);
    const write = { collection, rkey, block: encodeRecord(collection, record), exists: false };
    return c.json({ ...resultOf(did, write), commit: await commit(did, [write], swapCommit) });
  });

  app.post('/xrpc/com.atproto.repo.putRecord', async (c) => {
    const { did, collection, rkey, record, swapRecord, swapCommit } = await authorize(c, Put);
    const write = { collection, rkey, block: encodeRecord(collection, record), swap: swapRecord };
    return c.json({ ...resultOf(did, write), commit: await commit(did, [write], swapCommit) });
  });

  app.post('/xrpc/com.atproto.repo.deleteRecord', async (c) => {
    const { did, collection, rkey, swapRecord, swapCommit } = await authorize(c, Delete);
    const write = { collection, rkey, block: null, swap: swapRecord };
    return c.json({ commit: await commit(did, [write], swapCommit) });
  });

  app.post(`/xrpc/${APPLY_WRITES}`, async (c) => {
    const { did, writes: items, swapCommit } = await authorize(c, Batch);
    const writes = items.map((item) => ({
      $type: item.$type,
      collection: item.collection,
      rkey: item.rkey ?? newTid(clock),
      block: 'value' in item ? encodeRecord(item.collection, item.value) : null,
      exists: item.$type !== `${APPLY_WRITES}#create`,
    }));
    const results = writes.map((write) => ({ $type: `${write.$type}Result`, ...resultOf(did, write) }));
    return c.json({ results, commit: await commit(did, writes, swapCommit) });
  });
}

/** This server holds no lexicons, so it cannot say whether a record is valid. */
function resultOf(did: string, { collection, rkey, block }: RecordWrite): object {
  return block ? { uri: atUri(did, collection, rkey), cid: block.cid, validationStatus: 'unknown' } : {};
}

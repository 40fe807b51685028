import type { Context, Hono } from 'hono';
import { Allowance } from '../../host/allowance.ts';
import { type Clock, MINUTE } from '../../host/clock.ts';
import * as z from '../../host/zod.ts';
import { type Head, writeCar } from '../commit.ts';
import { refuseFor, strangerOf } from '../limits.ts';
import { Did, Nsid, pageSize, RecordKey } from '../syntax.ts';
import { readParams } from '../xrpc-server.ts';
import { XrpcError } from '../xrpc.ts';
import type { Committer } from './committer.ts';
import type { Invitations } from './invitations.ts';
import type { RepoStore } from './repo-store.ts';
import { provePath } from './tree.ts';

const CAR = { 'content-type': 'application/vnd.ipld.car' };

const RepoParams = z.object({ did: Did });
const RecordParams = z.object({ collection: Nsid, rkey: RecordKey });
const ListParams = z.object({ limit: pageSize(500, 1000), cursor: z.string().default('') });

/** An export is built in memory, and anyone may ask for one. */
const EXPORTED_PER_MINUTE = 256 * 2 ** 20;

interface Parts {
  repos: RepoStore;
  committer: Committer;
  invitations: Invitations;
  clock: Clock;
}

export function serveSync(app: Hono, { repos, committer, invitations, clock }: Parts): void {
  const exported = new Allowance(clock, EXPORTED_PER_MINUTE, MINUTE);

  function headOf(c: Context): Head {
    const head = repos.head(readParams(c, RepoParams).did);
    if (!head) throw new XrpcError(400, 'RepoNotFound', 'no such account is hosted here');
    return head;
  }

  // `since` is ignored: the whole repo contains any difference that could be asked for.
  app.get('/xrpc/com.atproto.sync.getRepo', async (c) => {
    const head = headOf(c);
    const stranger = strangerOf(c);
    if (stranger) refuseFor(exported.take(stranger, repos.size(head.did)), 'exports');
    const car = await writeCar(head, repos.blocks(head.did));
    return c.body(car, 200, CAR);
  });

  app.get('/xrpc/com.atproto.sync.getRecord', async (c) => {
    const { collection, rkey } = readParams(c, RecordParams);
    const { did } = headOf(c);
    // A commit drops the nodes that it replaces, so none may be made while the tree is being read.
    const car = await committer.between(did, async () => {
      const head = headOf(c);
      const nodes = await provePath((cid) => repos.node(did, cid), head.data, `${collection}/${rkey}`);
      const record = repos.record(did, collection, rkey);
      return writeCar(head, record ? [...nodes, record] : nodes);
    });
    return c.body(car, 200, CAR);
  });

  app.get('/xrpc/com.atproto.sync.getLatestCommit', (c) => {
    const { cid, rev } = headOf(c);
    return c.json({ cid, rev });
  });

  app.get('/xrpc/com.atproto.sync.getRepoStatus', (c) => {
    const { did, rev } = headOf(c);
    // `removed` is ours. The repo stays active, since contracts refer to it and still end in it.
    return c.json({ did, rev, active: true, ...(invitations.isRemoved(did) && { removed: true }) });
  });

  app.get('/xrpc/com.atproto.sync.listRepos', (c) => {
    const { limit, cursor } = readParams(c, ListParams);
    const heads = repos.heads(cursor, limit);
    return c.json({
      repos: heads.map(({ did, cid, rev }) => ({ did, head: cid, rev, active: true })),
      cursor: heads[limit - 1]?.did,
    });
  });
}

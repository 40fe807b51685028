import type { Context, Hono } from 'hono';
import * as z from 'zod';
import { type Head, writeCar } from '../commit.ts';
import { Did, pageSize } from '../syntax.ts';
import { readParams, XrpcError } from '../xrpc.ts';
import type { RepoStore } from './repo-store.ts';

const RepoParams = z.object({ did: Did });
const ListParams = z.object({ limit: pageSize(500, 1000), cursor: z.string().default('') });

export function serveSync(app: Hono, repos: RepoStore): void {
  function headOf(c: Context): Head {
    const head = repos.head(readParams(c, RepoParams).did);
    if (!head) throw new XrpcError(400, 'RepoNotFound', 'no such account is hosted here');
    return head;
  }

  // `since` is ignored: the whole repo contains any difference that could be asked for.
  app.get('/xrpc/com.atproto.sync.getRepo', async (c) => {
    const head = headOf(c);
    const car = await writeCar(head, repos.blocks(head.did));
    return c.body(car, 200, { 'content-type': 'application/vnd.ipld.car' });
  });

  app.get('/xrpc/com.atproto.sync.getLatestCommit', (c) => {
    const { cid, rev } = headOf(c);
    return c.json({ cid, rev });
  });

  app.get('/xrpc/com.atproto.sync.getRepoStatus', (c) => {
    const { did, rev } = headOf(c);
    return c.json({ did, rev, active: true });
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

import { setMaxListeners } from 'node:events';
import { type Clock, delay, SECOND } from '../../host/clock.ts';
import type { Migrations } from '../../host/formats.ts';
import type { Log } from '../../host/log.ts';
import * as z from '../../host/zod.ts';
import type { Http } from '../../net/http.ts';
import type { Directory } from '../directory.ts';
import { EVENT_TABLES, EventLog } from '../firehose/event-log.ts';
import { Firehose } from '../firehose/firehose.ts';
import { openDatabase, type Server } from '../server.ts';
import { Nsid, pageSize } from '../syntax.ts';
import { readParams, xrpcApp } from '../xrpc-server.ts';
import { Catalog, CATALOG_TABLES } from './catalog.ts';
import { Follower } from './follower.ts';

export interface RelayOptions {
  dir: string;
  /** The origins of the PDSes to follow. */
  sources: readonly string[];
  /** Those of them that run in this process. They cannot vanish unnoticed, so no timer watches them. */
  inProcess?: readonly string[];
  directory: Directory;
  http: Http;
  clock: Clock;
  log: Log;
}

const MIGRATIONS: Migrations<'relay.db'> = [[CATALOG_TABLES, EVENT_TABLES].join(';')];
const ListParams = z.object({ collection: Nsid, limit: pageSize(500, 2000), cursor: z.string().default('') });

/** Merges the firehoses of several PDSes into one, and knows which repos hold which collections. */
export function createRelay(options: RelayOptions): Server {
  const { dir, sources, inProcess = [], directory, http, clock, log } = options;
  const db = openDatabase(dir, 'relay', MIGRATIONS);
  const events = new EventLog(db);
  const catalog = new Catalog(db, events, clock);
  const firehose = new Firehose(events);
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);

  const followers = [...new Set(sources)].map((source) => {
    const parts = {
      source,
      isInProcess: inProcess.includes(source),
      catalog,
      directory,
      http,
      clock,
      log: log.child({ source }),
      signal: closing.signal,
    };
    return new Follower(parts, () => firehose.hasSubscribers);
  });
  for (const follower of followers) void follower.run();

  /** Takes in what has arrived, but does not let a source that is in trouble hold up an answer. */
  async function catchUp(): Promise<void> {
    const patience = new AbortController();
    void Promise.all(followers.map((follower) => follower.flush())).then(() => patience.abort());
    await delay(clock, SECOND, patience.signal);
  }

  const app = xrpcApp(log);
  app.get('/xrpc/_health', (c) => c.json({ version: 'tender' }));
  app.get('/xrpc/com.atproto.sync.listReposByCollection', async (c) => {
    const { collection, limit, cursor } = readParams(c, ListParams);
    await catchUp();
    const repos = catalog.holders(collection, cursor, limit);
    return c.json({ repos, cursor: repos[limit - 1]?.did });
  });

  return {
    fetch: app.fetch,
    upgrade(request, socket, head) {
      firehose.upgrade(request, socket, head);
      void catchUp();
    },
    close() {
      closing.abort();
      firehose.close();
      db.close();
    },
  };
}

import type { Bytes } from '@atcute/cbor';
import { type Clock, timestamp } from '../../host/clock.ts';
import type { Database } from '../../store/database.ts';
import type { Revision } from '../commit.ts';
import type { EventLog, RepoEvent } from '../firehose/event-log.ts';

/** A repo is `stale` from the moment we know that we missed something until it has been read again. */
export const CATALOG_TABLES = `
  CREATE TABLE cursors (source TEXT PRIMARY KEY, seq INTEGER NOT NULL) WITHOUT ROWID;
  CREATE TABLE repos (
    did TEXT PRIMARY KEY, source TEXT NOT NULL, rev TEXT NOT NULL DEFAULT '', data TEXT,
    stale INTEGER NOT NULL DEFAULT 0, active INTEGER NOT NULL DEFAULT 1
  ) WITHOUT ROWID;
  CREATE INDEX stale_repos ON repos (source) WHERE stale;
  CREATE TABLE records (
    collection TEXT NOT NULL, did TEXT NOT NULL, rkey TEXT NOT NULL, PRIMARY KEY (collection, did, rkey)
  ) WITHOUT ROWID`;

export interface RecordPath {
  collection: string;
  rkey: string;
}

/** What a source told us, once any signature on it has been checked. */
export type News =
  | {
      kind: 'commit';
      revision: Revision;
      prevData: string | null | undefined;
      ops: (RecordPath & { action: string })[];
      event: RepoEvent;
    }
  | { kind: 'revision'; did: string; rev: string }
  | { kind: 'account'; active: boolean; event: RepoEvent }
  | { kind: 'identity'; event: RepoEvent };

interface KnownRepo {
  source: string;
  rev: string;
  data: string | null;
  active: number;
}

/** Which repo holds which records, and how far each source has been read. It keeps no record's content. */
export class Catalog {
  readonly #db: Database;
  readonly #events: EventLog;
  readonly #clock: Clock;

  constructor(db: Database, events: EventLog, clock: Clock) {
    this.#db = db;
    this.#events = events;
    this.#clock = clock;
  }

  cursor(source: string): number {
    return this.#db.get<{ seq: number }>('SELECT seq FROM cursors WHERE source = ?', source)?.seq ?? 0;
  }

  holders(collection: string, after: string, limit: number): { did: string }[] {
    const sql = `SELECT DISTINCT records.did FROM records JOIN repos USING (did)
      WHERE collection = ? AND records.did > ? AND active ORDER BY records.did LIMIT ?`;
    return this.#db.all(sql, collection, after, limit);
  }

  repo(did: string): KnownRepo | undefined {
    return this.#db.get('SELECT source, rev, data, active FROM repos WHERE did = ?', did);
  }

  stale(source: string): string[] {
    const sql = 'SELECT did FROM repos WHERE source = ? AND stale AND active';
    return this.#db.all<{ did: string }>(sql, source).map(({ did }) => did);
  }

  /** Takes in a batch, passes its events on and moves the cursor, all or nothing. */
  record(source: string, batch: readonly News[], cursor: number): Promise<void> {
    return this.#db.write(() => {
      for (const news of batch) this.#apply(source, news);
      this.#db.run('INSERT OR REPLACE INTO cursors VALUES (?, ?)', source, cursor);
    });
  }

  /**
   * Replaces what we know of a stale repo, and tells subscribers that they too have missed something.
   * Resolves to false, and does neither, if a newer commit came in since the repo stood at `revBefore`.
   */
  replace(
    revBefore: string,
    { did, rev, data }: Revision,
    paths: readonly RecordPath[],
    commitCar: Bytes,
  ): Promise<boolean> {
    return this.#db.write(() => {
      const latest = this.repo(did)?.rev ?? '';
      if (latest !== revBefore && latest > rev) return false;
      this.#db.run('UPDATE repos SET rev = ?, data = ?, stale = 0 WHERE did = ?', rev, data, did);
      this.#db.run('DELETE FROM records WHERE did = ?', did);
      for (const path of paths) this.#add(did, path);
      const body = { did, rev, blocks: commitCar, time: timestamp(this.#clock.now()) };
      this.#events.append({ type: '#sync', did, body });
      return true;
    });
  }

  #apply(source: string, news: News): void {
    switch (news.kind) {
      case 'commit':
        return this.#commit(source, news);
      case 'revision':
        if (this.repo(news.did)?.rev !== news.rev) this.#track(news.did, source, true);
        return;
      case 'account': {
        // Nothing signs these, so only the account's own host is believed.
        if ((this.repo(news.event.did)?.source ?? source) !== source) return;
        this.#db.run('UPDATE repos SET active = ? WHERE did = ?', Number(news.active), news.event.did);
        return this.#events.append(news.event);
      }
      case 'identity':
        return this.#events.append(news.event);
    }
  }

  #commit(source: string, { revision, prevData, ops, event }: News & { kind: 'commit' }): void {
    const { did, rev, data } = revision;
    const known = this.repo(did);
    if (known && rev <= known.rev) return;
    // A gap in sequence numbers proves nothing. A commit that does not build on the last one we saw does.
    this.#track(did, source, prevData !== (known?.data ?? null));
    this.#db.run('UPDATE repos SET rev = ?, data = ?, active = 1 WHERE did = ?', rev, data, did);
    for (const op of ops) {
      if (op.action === 'delete') this.#remove(did, op);
      else this.#add(did, op);
    }
    this.#events.append(event);
  }

  #track(did: string, source: string, stale: boolean): void {
    const sql = `INSERT INTO repos (did, source, stale) VALUES (?, ?, ?)
      ON CONFLICT (did) DO UPDATE SET source = excluded.source, stale = stale OR excluded.stale`;
    this.#db.run(sql, did, source, Number(stale));
  }

  #add(did: string, { collection, rkey }: RecordPath): void {
    this.#db.run('INSERT OR IGNORE INTO records VALUES (?, ?, ?)', collection, did, rkey);
  }

  #remove(did: string, { collection, rkey }: RecordPath): void {
    this.#db.run('DELETE FROM records WHERE collection = ? AND did = ? AND rkey = ?', collection, did, rkey);
  }
}

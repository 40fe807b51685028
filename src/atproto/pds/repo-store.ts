import type { Database } from '../../store/database.ts';
import type { Head } from '../commit.ts';
import type { Block } from '../records.ts';
import type { EditedTree } from './tree.ts';

export const REPO_TABLES = `
  CREATE TABLE heads (
    did TEXT PRIMARY KEY, rev TEXT NOT NULL, data TEXT NOT NULL, cid TEXT NOT NULL, bytes BLOB NOT NULL
  ) WITHOUT ROWID;
  CREATE TABLE nodes (did TEXT NOT NULL, cid TEXT NOT NULL, bytes BLOB NOT NULL, PRIMARY KEY (did, cid));
  CREATE TABLE records (
    did TEXT NOT NULL, collection TEXT NOT NULL, rkey TEXT NOT NULL, cid TEXT NOT NULL, bytes BLOB NOT NULL,
    PRIMARY KEY (did, collection, rkey)
  )`;

/** A record's new content, or null to remove it. */
export interface RecordChange {
  collection: string;
  rkey: string;
  block: Block | null;
}

/** The present state of every repo. Nothing is kept of earlier commits. */
export class RepoStore {
  readonly #db: Database;

  constructor(db: Database) {
    this.#db = db;
  }

  head(did: string): Head | undefined {
    return this.#db.get('SELECT * FROM heads WHERE did = ?', did);
  }

  heads(after: string, limit: number): Omit<Head, 'bytes'>[] {
    return this.#db.all(
      'SELECT did, rev, data, cid FROM heads WHERE did > ? ORDER BY did LIMIT ?',
      after,
      limit,
    );
  }

  node(did: string, cid: string): Uint8Array<ArrayBuffer> | undefined {
    const row = this.#db.get<Block>('SELECT bytes FROM nodes WHERE did = ? AND cid = ?', did, cid);
    return row && new Uint8Array(row.bytes);
  }

  record(did: string, collection: string, rkey: string): Block | undefined {
    const sql = 'SELECT cid, bytes FROM records WHERE did = ? AND collection = ? AND rkey = ?';
    return this.#db.get(sql, did, collection, rkey);
  }

  /** The record that comes after `rkey` in the given order, or the first one. */
  nextRecord(
    did: string,
    collection: string,
    order: 'ASC' | 'DESC',
    rkey?: string,
  ): (Block & { rkey: string }) | undefined {
    const [beyond, start] = order === 'ASC' ? ['>', ''] : ['<', '\x7f'];
    const sql = `SELECT rkey, cid, bytes FROM records WHERE did = ? AND collection = ? AND rkey ${beyond} ?
      ORDER BY rkey ${order} LIMIT 1`;
    return this.#db.get(sql, did, collection, rkey ?? start);
  }

  collections(did: string): string[] {
    return this.#db
      .all<{ collection: string }>('SELECT DISTINCT collection FROM records WHERE did = ?', did)
      .map(({ collection }) => collection);
  }

  /** The bytes of its records. */
  size(did: string): number {
    const sql = 'SELECT total(length(bytes)) AS size FROM records WHERE did = ?';
    return this.#db.get<{ size: number }>(sql, did)?.size ?? 0;
  }

  /** Every node and record. */
  blocks(did: string): Block[] {
    const sql =
      'SELECT cid, bytes FROM nodes WHERE did = ? UNION ALL SELECT cid, bytes FROM records WHERE did = ?';
    return this.#db
      .all<Block>(sql, did, did)
      .map(({ cid, bytes }) => ({ cid, bytes: new Uint8Array(bytes) }));
  }

  /** Call this inside `write`. */
  save({ did, rev, data, cid, bytes }: Head, tree: EditedTree, changes: readonly RecordChange[]): void {
    const db = this.#db;
    db.run('INSERT OR REPLACE INTO heads VALUES (?, ?, ?, ?, ?)', did, rev, data, cid, bytes);
    for (const node of tree.dropped) db.run('DELETE FROM nodes WHERE did = ? AND cid = ?', did, node);
    for (const node of tree.added)
      db.run('INSERT OR IGNORE INTO nodes VALUES (?, ?, ?)', did, node.cid, node.bytes);
    for (const { collection, rkey, block } of changes) {
      const key = [did, collection, rkey];
      if (block)
        db.run('INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?)', ...key, block.cid, block.bytes);
      else db.run('DELETE FROM records WHERE did = ? AND collection = ? AND rkey = ?', ...key);
    }
  }
}

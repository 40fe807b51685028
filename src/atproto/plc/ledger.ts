import type { Clock } from '../../host/clock.ts';
import { Turns } from '../../host/turns.ts';
import type { Database } from '../../store/database.ts';
import { recordCid } from '../records.ts';
import type { Gate } from './gate.ts';
import type { Operation } from './operation.ts';
import { admit, type Entry } from './rules.ts';

export const LEDGER_TABLES = `
  CREATE TABLE operations (
    seq INTEGER PRIMARY KEY, did TEXT NOT NULL, cid TEXT NOT NULL, json TEXT NOT NULL,
    rank INTEGER NOT NULL, createdAt INTEGER NOT NULL, nullified INTEGER NOT NULL DEFAULT 0,
    UNIQUE (did, cid)
  )`;

type Row = Omit<Entry, 'operation'> & { json: string; nullified: number };

/** Every operation that was ever admitted. An overruled one is marked, never removed. */
export class Ledger {
  readonly #db: Database;
  readonly #clock: Clock;
  readonly #gate: Gate;
  readonly #turns = new Turns();

  constructor(db: Database, clock: Clock, gate: Gate) {
    this.#db = db;
    this.#clock = clock;
    this.#gate = gate;
  }

  history(did: string): (Entry & { nullified: boolean })[] {
    return this.#db
      .all<Row>(
        'SELECT cid, json, rank, createdAt, nullified FROM operations WHERE did = ? ORDER BY seq',
        did,
      )
      .map(({ json, nullified, ...entry }) => ({
        ...entry,
        operation: JSON.parse(json) as Operation,
        nullified: nullified === 1,
      }));
  }

  /** Repeating the latest operation succeeds, so a caller that missed the reply can send it again. */
  submit(did: string, operation: Operation): Promise<void> {
    return this.#turns.take(did, async () => {
      const cid = recordCid(operation);
      const chain = this.history(did).filter(({ nullified }) => !nullified);
      if (chain.at(-1)?.cid === cid) return;
      // Auditors want the times in a log to rise, even if the clock does not.
      const now = Math.max(this.#clock.now(), (chain.at(-1)?.createdAt ?? 0) + 1);
      const { rank, overruled } = await admit(did, operation, chain, now);
      await this.#gate(did, operation);
      await this.#db.write(() => {
        for (const entry of overruled) {
          this.#db.run('UPDATE operations SET nullified = 1 WHERE did = ? AND cid = ?', did, entry.cid);
        }
        const row = [did, cid, JSON.stringify(operation), rank, now];
        this.#db.run(
          'INSERT INTO operations (did, cid, json, rank, createdAt) VALUES (?, ?, ?, ?, ?)',
          ...row,
        );
      });
    });
  }
}

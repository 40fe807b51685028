import type { Database } from '../../store/database.ts';
import { type EventType, messageFrame } from './frames.ts';

/** `position` is the size of all frames up to and including this one. */
export const EVENT_TABLES = `
  CREATE TABLE events (
    seq INTEGER PRIMARY KEY, position INTEGER NOT NULL UNIQUE,
    did TEXT NOT NULL, collections TEXT NOT NULL, frame BLOB NOT NULL
  )`;

/** A few thousand commits. Whoever falls further behind reads the repos instead. */
const HISTORY_BYTES = 8 * 1024 * 1024;

export interface RepoEvent {
  type: EventType;
  did: string;
  /** Those that a commit touches. */
  collections?: readonly string[];
  /** Everything but `seq`. */
  body: object;
}

export interface LoggedEvent {
  seq: number;
  did: string;
  /** Undefined unless it is a commit. */
  collections: string[] | undefined;
  frame: Uint8Array;
}

/** The recent events of a server, numbered from 1 without gaps. */
export class EventLog {
  readonly #db: Database;
  readonly #watchers = new Set<() => void>();

  constructor(db: Database) {
    this.#db = db;
  }

  /** Call this inside the `write` that makes the change, so that both are stored or neither is. */
  append({ type, did, collections, body }: RepoEvent): void {
    const last = this.#last();
    const seq = last.seq + 1;
    const frame = messageFrame(type, { ...body, seq });
    const position = last.position + frame.length;
    const row = [seq, position, did, JSON.stringify(collections ?? null), frame];
    this.#db.run('INSERT INTO events VALUES (?, ?, ?, ?, ?)', ...row);
    this.#db.run('DELETE FROM events WHERE position <= ?', position - HISTORY_BYTES);
    // By the next turn the write is on disk, and its reply has gone out ahead of the event.
    for (const watcher of this.#watchers) setImmediate(watcher);
  }

  /** The number of the latest event, or 0. */
  get latest(): number {
    return this.#last().seq;
  }

  /** The number of the latest event that has been dropped, or 0. */
  get forgotten(): number {
    return (this.#db.get<{ seq: number | null }>('SELECT min(seq) AS seq FROM events')?.seq ?? 1) - 1;
  }

  after(seq: number): LoggedEvent | undefined {
    const row = this.#db.get<{ seq: number; did: string; collections: string; frame: Uint8Array }>(
      'SELECT seq, did, collections, frame FROM events WHERE seq > ? ORDER BY seq LIMIT 1',
      seq,
    );
    return row && { ...row, collections: (JSON.parse(row.collections) as string[] | null) ?? undefined };
  }

  /** Calls back when there may be new events. */
  watch(watcher: () => void): void {
    this.#watchers.add(watcher);
  }

  #last(): { seq: number; position: number } {
    return (
      this.#db.get('SELECT seq, position FROM events ORDER BY seq DESC LIMIT 1') ?? { seq: 0, position: 0 }
    );
  }
}

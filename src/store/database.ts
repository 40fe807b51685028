import { closeSync, openSync, readSync, statSync } from 'node:fs';
import Libsql from 'libsql';
import { codeOf, messageOf, TenderError } from '../host/errors.ts';
import type { Ballast } from './ballast.ts';

export type SqlValue = string | number | Uint8Array | null;

const HEADER = 'SQLite format 3\0';
/** A probe is a synced write, and whoever can reach the monitor's port can ask for one. */
const PROBE_INTERVAL = 1000;
/** A backup reads from another process, and can hold a lock for a moment. */
const LOCK_PATIENCE = 100;

/** A group this large waits for no more. */
const AMPLE_GROUP = 16;

interface Job {
  work(): unknown;
  checksFirst: boolean;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/**
 * One SQLite file, private to its owner, with a format version and group commit.
 *
 *     const db = new Database(file, ['CREATE TABLE notes (text TEXT)']);
 *     await db.write(() => db.run('INSERT INTO notes VALUES (?)', 'hello'));
 */
export class Database {
  /** Every database of a process is in one home, and draws on its ballast. */
  static ballast: Ballast | undefined;
  static readonly #open = new Set<Database>();
  readonly #file: string;
  readonly #inode: number;
  #probedAt = -Infinity;
  readonly #connection: Libsql.Database;
  readonly #statements = new Map<string, Libsql.Statement>();
  #jobs: Job[] = [];
  #closed = false;
  /** For whoever keeps copies of rows. */
  onRollback = () => {};
  /** For whoever puts off a write that many jobs can share. It runs before each savepoint and commit. */
  flush = () => {};

  /** Migration n takes the file from version n to n + 1. A released migration never changes. */
  constructor(file: string, migrations: readonly string[]) {
    Database.ballast?.makeRoom();
    createPrivately(file);
    checkHeader(file);
    try {
      this.#connection = new Libsql(file, { timeout: LOCK_PATIENCE });
      this.#prepareFile(file, migrations);
    } catch (error) {
      throw explainDamage(file, error);
    }
    this.#file = file;
    this.#inode = statSync(file).ino;
    Database.#open.add(this);
  }

  /** Throws unless each open database at or below `path` is still in its place, and takes a write. */
  static async probe(path: string): Promise<void> {
    const below = [...Database.#open].filter((db) => `${db.#file}/`.startsWith(`${path}/`));
    await Promise.all(below.map((db) => db.#probe()));
  }

  get<Row>(sql: string, ...values: SqlValue[]): Row | undefined {
    return this.#statement(sql).get(values) as Row | undefined;
  }

  /** libsql returns a blob as an ArrayBuffer here, and as a Buffer from `get`. `new Uint8Array(x)` takes both. */
  all<Row>(sql: string, ...values: SqlValue[]): Row[] {
    return this.#statement(sql).all(values) as Row[];
  }

  /** Call this only inside `write`. */
  run(sql: string, ...values: SqlValue[]): void {
    this.#statement(sql).run(values);
  }

  /**
   * Runs `work` atomically, and resolves once its changes are on disk. Work queued in the same turn of
   * the event loop shares one sync, and resolves in order. Readers never see an uncommitted change.
   * Work that `checksFirst` throws only before it has changed anything, which spares it a savepoint.
   */
  write<T>(work: () => T, { checksFirst = false } = {}): Promise<T> {
    return new Promise((resolve, reject) => {
      if (this.#jobs.push({ work, checksFirst, resolve, reject }) === 1) this.#gather(1);
    });
  }

  close(): void {
    if (this.#closed) return;
    this.#commit();
    // libsql lets go of the file only when the garbage collector does, so it would leave all in the log.
    try {
      this.#connection.exec('PRAGMA wal_checkpoint(TRUNCATE)');
    } catch {}
    this.#closed = true;
    Database.#open.delete(this);
    this.#statements.clear();
    this.#connection.close();
  }

  async #probe(): Promise<void> {
    if (statSync(this.#file, { throwIfNoEntry: false })?.ino !== this.#inode)
      throw new TenderError('Unavailable', `${this.#file} has been removed or replaced`);
    if (performance.now() - this.#probedAt < PROBE_INTERVAL) return;
    try {
      await this.write(() => this.#connection.exec(`PRAGMA user_version = ${this.#version()}`));
    } catch (error) {
      throw new TenderError('Unavailable', `${this.#file} cannot be written: ${messageOf(error)}`);
    }
    this.#probedAt = performance.now();
  }

  #version(): number {
    return this.get<{ user_version: number }>('PRAGMA user_version')?.user_version ?? 0;
  }

  /** Commits at the end of this turn, or of a later one while each brings more work to share the sync. */
  #gather(known: number): void {
    setImmediate(() => {
      const { length } = this.#jobs;
      if (length > known && length < AMPLE_GROUP) this.#gather(length);
      else this.#commit();
    });
  }

  #commit(): void {
    const jobs = this.#jobs;
    this.#jobs = [];
    if (jobs.length === 0) return;
    Database.ballast?.makeRoom();
    try {
      this.run('BEGIN IMMEDIATE');
      // A job that is alone needs no savepoint: its failure can take the whole transaction with it.
      const outcomes = jobs.map((job) =>
        jobs.length > 1 ? this.#attempt(job) : job.resolve.bind(job, job.work()),
      );
      this.flush();
      this.run('COMMIT');
      for (const settle of outcomes) settle();
    } catch (error) {
      if (!this.#closed && this.#connection.inTransaction) this.#connection.exec('ROLLBACK');
      this.onRollback();
      if (/^SQLITE_(FULL|IOERR)/.test(codeOf(error) ?? '')) Database.ballast?.makeRoom(true);
      for (const job of jobs) job.reject(error);
    }
  }

  #attempt(job: Job): () => void {
    const saves = !job.checksFirst;
    if (saves) {
      this.flush();
      this.run('SAVEPOINT job');
    }
    try {
      const result = job.work();
      return () => job.resolve(result);
    } catch (error) {
      // A full disk ends the whole transaction, and so every job in it.
      if (!this.#connection.inTransaction) throw error;
      if (saves) {
        this.run('ROLLBACK TO job');
        this.onRollback();
      }
      return () => job.reject(error);
    } finally {
      if (saves && this.#connection.inTransaction) this.run('RELEASE job');
    }
  }

  #statement(sql: string): Libsql.Statement {
    // libsql aborts the process when a closed connection is used.
    if (this.#closed) throw new TenderError('Unavailable', 'the database is closed');
    let statement = this.#statements.get(sql);
    if (!statement) this.#statements.set(sql, (statement = this.#connection.prepare(sql)));
    return statement;
  }

  #prepareFile(file: string, migrations: readonly string[]): void {
    const version = this.#version();
    if (version > migrations.length) {
      throw new TenderError('NewerFormat', `${file} was written by a newer Tender (format ${version})`, {
        next: 'Upgrade Tender, or point TENDER_HOME at another folder.',
      });
    }
    const verdict = this.get<{ quick_check: string }>('PRAGMA quick_check(1)')?.quick_check;
    if (verdict !== 'ok') throw damaged(file, verdict ?? 'it cannot be checked');
    this.#connection.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -512');
    const pending = migrations.slice(version).join(';');
    if (pending)
      this.#connection.exec(`BEGIN; ${pending}; PRAGMA user_version = ${migrations.length}; COMMIT`);
  }
}

/** SQLite would create the file readable by all. */
function createPrivately(file: string): void {
  try {
    closeSync(openSync(file, 'wx', 0o600));
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
  }
}

/** SQLite would take a stump for a new file, and write a log over whatever has taken the database's place. */
function checkHeader(file: string): void {
  const start = Buffer.alloc(HEADER.length);
  const descriptor = openSync(file, 'r');
  const length = readSync(descriptor, start);
  closeSync(descriptor);
  const isNew = length === 0 && !statSync(`${file}-wal`, { throwIfNoEntry: false })?.size;
  if (!isNew && start.toString('latin1') !== HEADER)
    throw damaged(file, 'it does not begin as a database does');
}

export function explainDamage(file: string, error: unknown): unknown {
  return /^SQLITE_(NOTADB|CORRUPT)/.test(codeOf(error) ?? '') ? damaged(file, messageOf(error)) : error;
}

function damaged(file: string, detail: string): TenderError {
  return new TenderError('CorruptDatabase', `${file} is damaged (${detail.replace(/\s+/g, ' ')})`, {
    next: 'Restore it from a backup.',
  });
}

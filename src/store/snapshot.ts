import { closeSync, openSync } from 'node:fs';
import Libsql from 'libsql';
import { explainDamage } from './database.ts';

const LOCK_PATIENCE = 5000;

/**
 * Copies a database that another process may be writing, as it was at the moment of `hold`. It never holds the writer up.
 * SQLite's VACUUM INTO would choose its own moment, and so could not copy several databases as of the same one.
 */
export class Snapshot {
  readonly #source: string;
  readonly #connection: Libsql.Database;
  readonly #changes: Libsql.Statement;

  constructor(source: string, target: string) {
    this.#source = source;
    closeSync(openSync(target, 'wx', 0o600));
    this.#connection = new Libsql(target, { timeout: LOCK_PATIENCE });
    this.#connection.exec('PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF');
    this.#changes = this.#explaining(() => {
      this.#connection.prepare('ATTACH ? AS source').run([source]);
      return this.#connection.prepare('PRAGMA source.data_version');
    });
  }

  /** A number that differs from the one before if the source has been written since. */
  mark(): number {
    return (this.#changes.all()[0] as { data_version: number }).data_version;
  }

  /** Fixes the moment, and returns its mark. */
  hold(): number {
    this.#connection.exec('BEGIN; SELECT count(*) FROM source.sqlite_schema');
    return this.mark();
  }

  letGo(): void {
    if (this.#connection.inTransaction) this.#connection.exec('COMMIT');
  }

  /** Row by row, so the copy has none of what was deleted. */
  copy(): void {
    const db = this.#connection;
    this.#explaining(() => {
      const schema =
        "SELECT type, name, sql FROM source.sqlite_schema WHERE name NOT LIKE 'sqlite_%' ORDER BY type != 'table'";
      for (const { type, name, sql } of db.prepare(schema).all() as Record<
        'type' | 'name' | 'sql',
        string
      >[]) {
        const table = `"${name.replaceAll('"', '""')}"`;
        db.exec(sql);
        if (type === 'table') db.exec(`INSERT INTO main.${table} SELECT * FROM source.${table}`);
      }
      const [{ user_version: version }] = db.prepare('PRAGMA source.user_version').all() as [
        { user_version: number },
      ];
      db.exec(`PRAGMA main.user_version = ${version}; COMMIT`);
    });
  }

  close(): void {
    this.letGo();
    this.#connection.exec('DETACH source');
    this.#connection.close();
  }

  #explaining<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      throw explainDamage(this.#source, error);
    }
  }
}

import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Site } from '../net/listen.ts';
import { Database } from '../store/database.ts';

/** A Plc, Pds or Relay. Close its listener first, so that no request finds the database gone. */
export interface Server extends Site {
  close(): void | Promise<void>;
}

export function openDatabase(dir: string, name: string, migrations: readonly string[]): Database {
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  return new Database(join(dir, `${name}.db`), migrations);
}

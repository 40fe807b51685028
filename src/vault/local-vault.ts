import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { TenderError } from '../host/errors.ts';
import { readIfThere, writeDurably } from '../host/files.ts';
import type { Migrations } from '../host/formats.ts';
import type { SecretRef } from '../kinds/fields.ts';
import { Database } from '../store/database.ts';
import type { Secrets, Vault, VaultHealth } from './vault.ts';

const MIGRATIONS: Migrations<'secrets.db'> = [
  `CREATE TABLE secrets (
     workspace TEXT NOT NULL, path TEXT NOT NULL, key TEXT NOT NULL, sealed BLOB NOT NULL,
     PRIMARY KEY (workspace, path, key))`,
];

const KEY_FILE = /^tender-vault-key-1:([0-9a-f]{64})\s*$/;
const CIPHER = 'aes-256-gcm';
const NONCE_BYTES = 12;
const TAG_BYTES = 16;

const BELOW = "FROM secrets WHERE workspace = ? AND instr(path || '/', ?) = 1";
const folderOf = (prefix: string) => prefix.replace(/\/?$/, '/');

type Place = [workspace: string, path: string, key: string];

/** Secrets in SQLite, each sealed with its place, so that a row moved to another place does not open. */
export class LocalVault implements Vault {
  readonly health: VaultHealth = { outage: undefined, steadySince: 0 };
  readonly #db: Database;
  readonly #keyFile: string;
  readonly #key: Buffer;
  readonly #news = new EventEmitter().setMaxListeners(0);

  constructor(dir: string) {
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    this.#db = new Database(join(dir, 'secrets.db'), MIGRATIONS);
    this.#keyFile = join(dir, 'key');
    this.#key = this.#loadKey();
    this.#checkKey();
  }

  workspace(workspace: string): Secrets {
    const placeOf = ({ path, key = 'value' }: SecretRef): Place => [workspace, path, key];
    const db = this.#db;
    const topic = `written in ${workspace}`;
    return {
      get: async (ref) => this.#read(placeOf(ref)),
      put: async (ref, value) => {
        await db.write(() => this.#write(placeOf(ref), value));
        this.#news.emit(topic, ref.path);
      },
      ensure: async (ref, make) => {
        const place = placeOf(ref);
        const known = this.#read(place);
        if (known !== undefined) return known;
        const made = await make();
        const stored = await db.write(() => {
          const value = this.#read(place) ?? made;
          this.#write(place, value);
          return value;
        });
        this.#news.emit(topic, ref.path);
        return stored;
      },
      remove: (path) =>
        db.write(() => db.run('DELETE FROM secrets WHERE workspace = ? AND path = ?', workspace, path)),
      watch: (listener) => {
        this.#news.on(topic, listener);
        return () => void this.#news.off(topic, listener);
      },
      removeAll: (prefix) => db.write(() => db.run(`DELETE ${BELOW}`, workspace, folderOf(prefix))),
      list: async (prefix) =>
        db.all(`SELECT path, key ${BELOW} ORDER BY path, key`, workspace, prefix ? folderOf(prefix) : ''),
      health: this.health,
    };
  }

  async workspaces(): Promise<string[]> {
    const rows = this.#db.all<{ workspace: string }>('SELECT DISTINCT workspace FROM secrets ORDER BY 1');
    return rows.map(({ workspace }) => workspace);
  }

  close(): void {
    this.#db.close();
  }

  #write(place: Place, value: string): void {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(CIPHER, this.#key, nonce).setAAD(Buffer.from(JSON.stringify(place)));
    const sealed = Buffer.concat([nonce, cipher.update(value, 'utf8'), cipher.final(), cipher.getAuthTag()]);
    this.#db.run('INSERT OR REPLACE INTO secrets VALUES (?, ?, ?, ?)', ...place, sealed);
  }

  #read(place: Place): string | undefined {
    const sql = 'SELECT sealed FROM secrets WHERE workspace = ? AND path = ? AND key = ?';
    const sealed = this.#db.get<{ sealed: Buffer }>(sql, ...place)?.sealed;
    if (!sealed) return undefined;
    try {
      const decipher = createDecipheriv(CIPHER, this.#key, sealed.subarray(0, NONCE_BYTES));
      decipher.setAAD(Buffer.from(JSON.stringify(place))).setAuthTag(sealed.subarray(-TAG_BYTES));
      return Buffer.concat([
        decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)),
        decipher.final(),
      ]).toString();
    } catch {
      throw this.#wrongKey(`does not open the secret at ${place[1]}`);
    }
  }

  #loadKey(): Buffer {
    const text = readIfThere(this.#keyFile);
    if (text !== undefined) {
      const hex = KEY_FILE.exec(text)?.[1];
      if (!hex) throw this.#wrongKey('is damaged, or from a newer Tender');
      return Buffer.from(hex, 'hex');
    }
    if (this.#db.get('SELECT 1 FROM secrets')) throw this.#wrongKey('is missing');
    const key = randomBytes(32);
    writeDurably(this.#keyFile, `tender-vault-key-1:${key.toString('hex')}\n`);
    return key;
  }

  /** New secrets sealed with a wrong key would be lost when the right one came back. */
  #checkKey(): void {
    const sql = 'SELECT workspace, path, key FROM secrets LIMIT 8';
    const rows = this.#db.all<{ workspace: string; path: string; key: string }>(sql);
    const opens = (place: Place) => {
      try {
        return this.#read(place) !== undefined;
      } catch {
        return false;
      }
    };
    // One damaged row says nothing about the key.
    if (rows.length > 0 && !rows.some(({ workspace, path, key }) => opens([workspace, path, key])))
      throw this.#wrongKey('does not open its secrets');
  }

  #wrongKey(problem: string): TenderError {
    return new TenderError('VaultKey', `the vault's key, ${this.#keyFile}, ${problem}`, {
      next: 'Restore that file from a backup.',
    });
  }
}

import { timingSafeEqual } from 'node:crypto';
import { type Clock, timestamp } from '../../host/clock.ts';
import { sha256 } from '../../host/hash.ts';
import { Lru } from '../../host/lru.ts';
import { Turns } from '../../host/turns.ts';
import type { Database } from '../../store/database.ts';
import type { EventLog } from '../firehose/event-log.ts';
import { generateSecret, importKey } from '../keys.ts';
import { XrpcError } from '../xrpc.ts';
import type { Committer } from './committer.ts';
import type { Keyring } from './keyring.ts';
import type { Registrar } from './registrar.ts';

/** `url` is the PDS address last written to the account's DID document. */
export const ACCOUNT_TABLES = `
  CREATE TABLE accounts (
    did TEXT PRIMARY KEY, handle TEXT NOT NULL UNIQUE, passwordHash TEXT NOT NULL, url TEXT NOT NULL
  ) WITHOUT ROWID`;

/** Passwords are random tokens that cannot be guessed, which is what makes a quick hash safe. */
const MIN_PASSWORD_LENGTH = 32;

export interface Identity {
  did: string;
  handle: string;
}

interface Parts {
  db: Database;
  events: EventLog;
  committer: Committer;
  registrar: Registrar;
  keyring: Keyring;
  clock: Clock;
  url: string;
}

export class Accounts {
  readonly #parts: Parts;
  readonly #turns = new Turns();
  /** Nearly every request names an account, and an account's DID and handle never change. */
  readonly #known = new Lru<Identity>(1024);

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** By DID or handle. Throws `RepoNotFound`. */
  get(identifier: string): Identity {
    const account = this.#known.get(identifier) ?? this.#find(identifier);
    if (!account) throw new XrpcError(400, 'RepoNotFound', 'no such account is hosted here');
    const identity = { did: account.did, handle: account.handle };
    this.#known.set(identifier, identity);
    return identity;
  }

  didOf(handle: string): string | undefined {
    return this.#find(handle)?.did;
  }

  authenticate(identifier: string, password: string): Identity {
    const row = this.#find(identifier);
    if (!row || !this.hasPassword(row.did, password)) {
      throw new XrpcError(401, 'AuthenticationRequired', 'the identifier or the password is wrong');
    }
    return { did: row.did, handle: row.handle };
  }

  hasPassword(did: string, password: string): boolean {
    return isSame(this.#find(did)?.passwordHash ?? '', hashPassword(did, password));
  }

  /**
   * The account exists only after the last step. A crash before it leaves a DID that nobody was told of.
   * `admit` runs in that step's transaction, and may throw.
   */
  async create(handle: string, password: string, admit?: (did: string) => void): Promise<Identity> {
    const { db, events, committer, registrar, keyring, clock, url } = this.#parts;
    if (password.length < MIN_PASSWORD_LENGTH) {
      throw new XrpcError(400, 'InvalidPassword', `use at least ${MIN_PASSWORD_LENGTH} random characters`);
    }
    return this.#turns.take(handle, async () => {
      if (this.#find(handle)) throw new XrpcError(400, 'HandleNotAvailable', `${handle} is taken`);
      const secret = generateSecret('prime256v1');
      const key = await importKey(secret);
      const did = await registrar.register(handle, key.did);
      await keyring.add(did, secret, key);
      await committer.create(did, () => {
        admit?.(did);
        db.run('INSERT INTO accounts VALUES (?, ?, ?, ?)', did, handle, hashPassword(did, password), url);
        this.#announce({ did, handle });
        events.append({ type: '#account', did, body: { did, active: true, time: timestamp(clock.now()) } });
      });
      return { did, handle };
    });
  }

  /** Updates the DID documents that were written when this PDS had another address. */
  async relocate(): Promise<void> {
    const { db, registrar, url } = this.#parts;
    for (const account of db.all<Identity>('SELECT did, handle FROM accounts WHERE url != ?', url)) {
      // Should we crash in between, the document is in doubt whichever address we come back at.
      await db.write(() => db.run("UPDATE accounts SET url = '' WHERE did = ?", account.did));
      await registrar.pointHere(account.did);
      await db.write(() => {
        db.run('UPDATE accounts SET url = ? WHERE did = ?', url, account.did);
        this.#announce(account);
      });
    }
  }

  /** Tells the firehose that the account's DID document has changed. */
  async announceChange(did: string): Promise<void> {
    await this.#parts.db.write(() => this.#announce(this.get(did)));
  }

  #announce({ did, handle }: Identity): void {
    const { events, clock } = this.#parts;
    events.append({ type: '#identity', did, body: { did, handle, time: timestamp(clock.now()) } });
  }

  #find(identifier: string): (Identity & { passwordHash: string }) | undefined {
    const sql = 'SELECT did, handle, passwordHash FROM accounts WHERE did = ? OR handle = ?';
    return this.#parts.db.get(sql, identifier, identifier.toLowerCase());
  }
}

function hashPassword(did: string, password: string): string {
  return sha256(`${did} ${password}`).toString('hex');
}

export function isSame(secret: string, guess: string): boolean {
  return timingSafeEqual(sha256(secret), sha256(guess));
}

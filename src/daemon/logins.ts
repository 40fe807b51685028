import { type Credential, parseCredential, passwordCredential } from '../atproto/session/credential.ts';
import { Session } from '../atproto/session/session.ts';
import type { Clock } from '../host/clock.ts';
import { shortHash } from '../host/hash.ts';
import { DEFAULT_WORKSPACE } from '../kinds/names.ts';
import type { Secrets, Vault } from '../vault/vault.ts';

/** What the vault holds at an account's path. */
export interface StoredAccount {
  did: string;
  signingKey: string;
  /** Only an account that Tender made has one here. */
  password?: string;
  /** The gateway whose member it is. */
  signInAt?: string;
}

/** The session of each account, shared by every service and workspace of the home, and kept in its vault. */
export class Logins {
  readonly #clock: Clock;
  readonly #secrets: Secrets;
  readonly #sessions = new Map<string, Promise<Session>>();

  constructor(clock: Clock, vault: Vault) {
    this.#clock = clock;
    this.#secrets = vault.workspace(DEFAULT_WORKSPACE);
  }

  sessionOf(account: StoredAccount): Promise<Session> {
    // The key is part of the name, so that knowing a DID is not enough to reach its session.
    const path = `accounts/sessions/${shortHash(`${account.did} ${account.signingKey}`, 32)}`;
    let session = this.#sessions.get(path);
    if (!session) {
      session = this.#open(account, path);
      this.#sessions.set(path, session);
      session.catch(() => this.#sessions.delete(path));
    }
    return session;
  }

  /** Call it before the vault closes, so that a token which is being rotated gets stored. */
  async settled(): Promise<void> {
    await Promise.allSettled([...this.#sessions.values()].map(async (session) => (await session).settled()));
  }

  async #open({ did, password, signInAt }: StoredAccount, path: string): Promise<Session> {
    const load = async () => parseCredential((await this.#secrets.get({ path })) ?? '');
    const store = (credential: Credential | undefined) =>
      credential ? this.#secrets.put({ path }, JSON.stringify(credential)) : this.#secrets.remove(path);
    const credential = (await load()) ?? (password ? passwordCredential(password) : undefined);
    return new Session({ did, clock: this.#clock, credential, signInAt, store, load });
  }
}

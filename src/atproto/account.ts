import * as z from 'zod';
import { type Clock, MINUTE, SECOND } from '../host/clock.ts';
import { hasReason } from '../host/errors.ts';
import { Lru } from '../host/lru.ts';
import type { Http } from '../net/http.ts';
import { InFlight } from './in-flight.ts';
import { Did } from './syntax.ts';
import { parseReply, procedure, query, XrpcError } from './xrpc.ts';

export interface Credentials {
  did: string;
  password: string;
}

export type Write =
  | { action: 'create' | 'update'; collection: string; rkey: string; value: object }
  | { action: 'delete'; collection: string; rkey: string };

const Session = z.object({ did: Did, accessJwt: z.string(), refreshJwt: z.string() });
type Session = z.infer<typeof Session>;

const Minted = z.object({ token: z.string() });
const TOKEN_LIFE = 5 * MINUTE;
const TOKEN_REUSE = 4 * MINUTE;

/** Returns the new DID. Throws `HandleNotAvailable` if the handle is taken: `signIn` tells whether by us. */
export async function createAccount(
  http: Http,
  pdsUrl: string,
  account: { handle: string; password: string; inviteCode: string },
): Promise<string> {
  return parseReply(Session, await procedure(http, pdsUrl, 'com.atproto.server.createAccount', account)).did;
}

/** Returns the DID behind a handle and password. Throws `AuthenticationRequired` if there is none. */
export async function signIn(
  http: Http,
  pdsUrl: string,
  identifier: string,
  password: string,
): Promise<string> {
  return (await createSession(http, pdsUrl, identifier, password)).did;
}

async function createSession(http: Http, pdsUrl: string, identifier: string, password: string) {
  const reply = await procedure(http, pdsUrl, 'com.atproto.server.createSession', { identifier, password });
  return parseReply(Session, reply);
}

/** One's own repo, on any PDS. It signs in when first used, and again whenever the PDS asks. */
export class Account {
  readonly did: string;
  readonly #http: Http;
  readonly #clock: Clock;
  readonly #pdsUrl: string;
  readonly #password: string;
  readonly #tokens = new Lru<{ token: string; staleAt: number }>(256);
  readonly #minting = new InFlight<string>();
  readonly #renewing = new InFlight<Session>();
  #session: Session | undefined;

  constructor(options: { http: Http; clock: Clock; pdsUrl: string; credentials: Credentials }) {
    this.did = options.credentials.did;
    this.#http = options.http;
    this.#clock = options.clock;
    this.#pdsUrl = options.pdsUrl;
    this.#password = options.credentials.password;
  }

  /**
   * Makes one commit, or none. Creating a key that exists fails, as does updating or deleting one that
   * does not. Servers differ in how they say so: read the record back to tell.
   */
  async write(writes: readonly Write[]): Promise<void> {
    await this.#change('com.atproto.repo.applyWrites', {
      writes: writes.map(({ action, ...write }) => ({
        $type: `com.atproto.repo.applyWrites#${action}`,
        ...write,
      })),
    });
  }

  /** Creates the record or replaces it. */
  async put(collection: string, rkey: string, value: object): Promise<void> {
    await this.#change('com.atproto.repo.putRecord', { collection, rkey, record: value });
  }

  /** Puts the record only if its CID is still `before`, or with null if there is none. Else throws `InvalidSwap`. */
  async swap(collection: string, rkey: string, value: object, before: string | null): Promise<void> {
    await this.#change('com.atproto.repo.putRecord', { collection, rkey, record: value, swapRecord: before });
  }

  /** Succeeds if the record is already gone. */
  async remove(collection: string, rkey: string): Promise<void> {
    await this.#change('com.atproto.repo.deleteRecord', { collection, rkey });
  }

  /** A token that proves to `aud` who is calling the method `lxm`. It has at least a minute left. */
  async serviceToken(aud: string, lxm: string): Promise<string> {
    const key = `${aud} ${lxm}`;
    const now = this.#clock.now();
    const known = this.#tokens.get(key);
    if (known && known.staleAt > now) return known.token;
    return this.#minting.share(key, async () => {
      const params = { aud, lxm, exp: Math.ceil((now + TOKEN_LIFE) / SECOND) };
      const reply = await this.#signedIn((token) =>
        query(this.#http, this.#pdsUrl, 'com.atproto.server.getServiceAuth', params, { token }),
      );
      const { token } = parseReply(Minted, reply);
      this.#tokens.set(key, { token, staleAt: now + TOKEN_REUSE });
      return token;
    });
  }

  #change(nsid: string, input: object): Promise<unknown> {
    const body = { repo: this.did, ...input };
    return this.#signedIn((token) => procedure(this.#http, this.#pdsUrl, nsid, body, { token }));
  }

  async #signedIn(call: (token: string) => Promise<unknown>): Promise<unknown> {
    const session = this.#session ?? (await this.#renew());
    try {
      return await call(session.accessJwt);
    } catch (error) {
      if (!isStaleToken(error)) throw error;
      const renewed = this.#session && this.#session !== session ? this.#session : await this.#renew();
      return call(renewed.accessJwt);
    }
  }

  #renew(): Promise<Session> {
    return this.#renewing.share(this.did, async () => {
      // Public servers ration sign-ins far more tightly than refreshes.
      this.#session =
        (await this.#refresh()) ?? (await createSession(this.#http, this.#pdsUrl, this.did, this.#password));
      return this.#session;
    });
  }

  async #refresh(): Promise<Session | undefined> {
    if (!this.#session) return undefined;
    const token = this.#session.refreshJwt;
    try {
      const nsid = 'com.atproto.server.refreshSession';
      return parseReply(Session, await procedure(this.#http, this.#pdsUrl, nsid, undefined, { token }));
    } catch (error) {
      if (isStaleToken(error)) return undefined;
      throw error;
    }
  }
}

function isStaleToken(error: unknown): boolean {
  return (
    error instanceof XrpcError && (error.status === 401 || hasReason(error, 'ExpiredToken', 'InvalidToken'))
  );
}

import { type Clock, MINUTE, SECOND } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import { Lru } from '../host/lru.ts';
import * as z from '../host/zod.ts';
import type { Http } from '../net/http.ts';
import { InFlight } from './in-flight.ts';
import type { Priority } from './rate-limit.ts';
import { passwordCredential } from './session/credential.ts';
import { createSession } from './session/password.ts';
import { type Route, Session } from './session/session.ts';
import { Did } from './syntax.ts';
import { parseReply, procedure, XrpcError, xrpcUrl } from './xrpc.ts';

export interface Credentials {
  did: string;
  password: string;
}

export type Write =
  | { action: 'create' | 'update'; collection: string; rkey: string; value: object }
  | { action: 'delete'; collection: string; rkey: string };

const Created = z.object({ did: Did });
const Minted = z.object({ token: z.string() });
const TOKEN_LIFE = 5 * MINUTE;
const TOKEN_REUSE = 4 * MINUTE;

/** Returns the new DID. Throws `HandleNotAvailable` if the handle is taken: `signIn` tells whether by us. */
export async function createAccount(
  http: Http,
  pdsUrl: string,
  account: { handle: string; password: string; inviteCode: string },
): Promise<string> {
  return parseReply(Created, await procedure(http, pdsUrl, 'com.atproto.server.createAccount', account)).did;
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

/** With `credentials` it has a session of its own, which is not stored. */
export type AccountOptions = Route & { clock: Clock } & ({ session: Session } | { credentials: Credentials });

/** One's own repo, on any PDS. It signs in when first used, and renews whenever the PDS asks. */
export class Account {
  readonly did: string;
  readonly session: Session;
  readonly route: Route;
  readonly #clock: Clock;
  readonly #tokens = new Lru<{ token: string; staleAt: number }>(256);
  readonly #minting = new InFlight<string>();

  constructor(options: AccountOptions) {
    const { http, pdsUrl, openHttp, clock } = options;
    this.session =
      'session' in options
        ? options.session
        : new Session({
            did: options.credentials.did,
            clock,
            credential: passwordCredential(options.credentials.password),
          });
    this.did = this.session.did;
    this.route = { http, pdsUrl, openHttp };
    this.#clock = clock;
  }

  /** What keeps it from publishing, as far as is known without asking. */
  obstacle(): TenderError | undefined {
    return this.session.obstacle(this.route.pdsUrl);
  }

  /** Throws unless the PDS renews the sign-in and takes its token. */
  async check(): Promise<void> {
    await this.session.renew(this.route);
    const url = xrpcUrl(this.route.pdsUrl, 'com.atproto.server.getSession');
    await this.session.call(this.route, url, {}, 'ordinary');
  }

  /**
   * Makes one commit, or none. Creating a key that exists fails, as does updating or deleting one that
   * does not. Servers differ in how they say so: read the record back to tell.
   */
  async write(writes: readonly Write[], priority?: Priority): Promise<void> {
    const typed = writes.map(({ action, ...write }) => ({
      $type: `com.atproto.repo.applyWrites#${action}`,
      ...write,
    }));
    await this.#change('com.atproto.repo.applyWrites', { writes: typed }, priority);
  }

  /** Creates the record or replaces it. */
  async put(collection: string, rkey: string, value: object, priority?: Priority): Promise<void> {
    const input = { collection, rkey, record: value };
    await this.#change('com.atproto.repo.putRecord', input, priority, `${collection}/${rkey}`);
  }

  /** Puts the record only if its CID is still `before`, or with null if there is none. Else throws `InvalidSwap`. */
  async swap(collection: string, rkey: string, value: object, before: string | null): Promise<void> {
    await this.#change('com.atproto.repo.putRecord', { collection, rkey, record: value, swapRecord: before });
  }

  /** Succeeds if the record is already gone. */
  async remove(collection: string, rkey: string, priority?: Priority): Promise<void> {
    await this.#change('com.atproto.repo.deleteRecord', { collection, rkey }, priority);
  }

  /** A token that proves to `aud` who is calling the method `lxm`. It has at least a minute left. */
  async serviceToken(aud: string, lxm: string, priority: Priority = 'ordinary'): Promise<string> {
    const key = `${aud} ${lxm}`;
    const now = this.#clock.now();
    const known = this.#tokens.get(key);
    if (known && known.staleAt > now) return known.token;
    return this.#minting.share(`${key} ${priority}`, async () => {
      const params = { aud, lxm, exp: Math.ceil((now + TOKEN_LIFE) / SECOND) };
      const url = xrpcUrl(this.route.pdsUrl, 'com.atproto.server.getServiceAuth', params);
      const reply = await this.session.call(this.route, url, {}, priority).catch((cause: unknown) => {
        // As an XrpcError it would pass for a refusal by the peer that the token is for.
        if (!(cause instanceof XrpcError)) throw cause;
        throw new TenderError('NoServiceToken', `our PDS gave no token for the call: ${cause.message}`, {
          cause,
        });
      });
      const { token } = parseReply(Minted, reply);
      this.#tokens.set(key, { token, staleAt: now + TOKEN_REUSE });
      return token;
    });
  }

  /** Calls any procedure of its PDS. Leave `input` out for one that takes none. */
  procedure(nsid: string, input?: object, priority: Priority = 'ordinary', place?: string): Promise<unknown> {
    const content = input && { headers: { 'content-type': 'application/json' }, body: JSON.stringify(input) };
    const url = xrpcUrl(this.route.pdsUrl, nsid);
    return this.session.call(this.route, url, { method: 'POST', ...content }, priority, place);
  }

  #change(nsid: string, input: object, priority?: Priority, place?: string): Promise<unknown> {
    return this.procedure(nsid, { repo: this.did, ...input }, priority, place);
  }
}

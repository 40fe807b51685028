import { isDeepStrictEqual } from 'node:util';
import { type Clock, MINUTE } from '../../host/clock.ts';
import { afterOutage, hasReason, TenderError } from '../../host/errors.ts';
import type { Http, HttpReply, HttpRequest } from '../../net/http.ts';
import { CallQueue } from '../call-queue.ts';
import { InFlight } from '../in-flight.ts';
import type { Priority } from '../rate-limit.ts';
import { isStaleToken, jsonOf } from '../xrpc.ts';
import type { Credential } from './credential.ts';
import type { dpopSender } from './oauth.ts';
import { renewByPassword, revokeByPassword } from './password.ts';

/** A refused credential is tried again this rarely, which keeps far below any ration of sign-ins. */
const LAPSE_RETRY = 15 * MINUTE;

/** One caller's way to the PDS. */
export interface Route {
  http: Http;
  pdsUrl: string;
  /** A client like `http`, for a renewal: one that was cut short as its caller stopped would lose the only valid token. */
  openHttp?(): Http;
}

export interface SessionOptions {
  did: string;
  clock: Clock;
  credential: Credential | undefined;
  /** The gateway at which its owner signs in, if that is not done with the command. */
  signInAt?: string;
  /** Resolves once it is on disk. Undefined means that there is none any more. */
  store?(credential: Credential | undefined): Promise<void>;
  /** What is stored now, which another process that shares the vault may have renewed or replaced. */
  load?(): Promise<Credential | undefined>;
}

/** The one sign-in of an account, and its one queue of calls, for all who act as it. */
export class Session {
  readonly did: string;
  readonly #clock: Clock;
  readonly #signInAt: string | undefined;
  readonly #store: SessionOptions['store'];
  readonly #load: SessionOptions['load'];
  readonly #calls: CallQueue;
  readonly #renewals: CallQueue;
  readonly #listeners = new Set<() => void>();
  readonly #heartbeats = new InFlight<unknown>();
  #credential: Credential | undefined;
  #stored: Credential | undefined;
  #renewing: Promise<void> | undefined;
  #dpop: ReturnType<typeof dpopSender> | undefined;

  constructor({ did, clock, credential, signInAt, store, load }: SessionOptions) {
    this.#signInAt = signInAt;
    this.did = did;
    this.#clock = clock;
    this.#store = store;
    this.#load = load;
    this.#credential = this.#stored = credential;
    this.#calls = new CallQueue(clock, () => this.#tell());
    this.#renewals = new CallQueue(clock, () => this.#tell());
  }

  get credential(): Credential | undefined {
    return this.#credential;
  }

  /** What keeps the account from publishing, as far as is known without asking. */
  obstacle(pdsUrl: string): TenderError | undefined {
    const { host } = new URL(pdsUrl);
    return this.#lapse() ?? this.#renewals.obstacle(host) ?? this.#calls.obstacle(host);
  }

  /** Tells when `obstacle` may have changed, or refused calls are worth making again. Returns a function that stops that. */
  listen(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** An XRPC call as the account. Heartbeats to one place that overlap are sent once. */
  call(route: Route, url: string, request: HttpRequest, priority: Priority, place = url): Promise<unknown> {
    const call = () => this.#call(route, url, request, priority);
    return priority === 'heartbeat' ? this.#heartbeats.share(place, call) : call();
  }

  /** Gets new tokens, which is also the only way to learn that a password has been revoked. */
  renew(route: Route): Promise<void> {
    return (this.#renewing ??= this.#renew(route).finally(() => (this.#renewing = undefined)));
  }

  /** Resolves once no renewal is under way. */
  async settled(): Promise<void> {
    await this.#renewing?.catch(() => {});
  }

  /** Returns the credential that it had, for the caller to revoke. */
  async replace(credential: Credential | undefined): Promise<Credential | undefined> {
    await this.settled();
    const before = this.#credential;
    this.#credential = credential;
    await this.#save();
    this.#tell();
    return before;
  }

  async #call(route: Route, url: string, request: HttpRequest, priority: Priority): Promise<unknown> {
    const meter = request.method === 'POST' ? 'writes' : 'calls';
    let used: Credential | undefined;
    const attempt = async () => {
      if (!this.#credential?.tokens || this.#credential.lapse) await this.renew(route);
      const reply = await this.#calls.run({ host: new URL(url).host, meter, priority }, async () =>
        this.#send(route.http, url, request, (used = await this.#save())),
      );
      return jsonOf(reply);
    };
    try {
      return await attempt();
    } catch (error) {
      if (!isStaleToken(error)) throw error;
      if (this.#credential === used && (await this.#adoptStored()))
        return this.#call(route, url, request, priority);
      if (this.#credential === used) await this.renew(route);
      return attempt();
    }
  }

  async #send(http: Http, url: string, request: HttpRequest, as: Credential | undefined): Promise<HttpReply> {
    if (!as?.tokens) throw this.#signedOut();
    if (as.method === 'oauth') {
      this.#dpop ??= (await import('./oauth.ts')).dpopSender();
      return this.#dpop(http, url, request, as);
    }
    const headers = { ...request.headers, authorization: `Bearer ${as.tokens.access}` };
    return http.request(url, { ...request, headers });
  }

  async #renew({ http, pdsUrl, openHttp }: Route): Promise<void> {
    // That read also keeps a refresh token from being spent while the vault is away, and could not take its successor.
    await this.#adoptStored();
    const before = this.#credential;
    if (!before) throw this.#signedOut();
    if (before.lapse && Math.abs(this.#clock.now() - before.lapse.at) < LAPSE_RETRY) throw this.#lapse();
    const own = openHttp?.();
    const client = own ?? http;
    const paced: Http = {
      ...client,
      request: (url, request) =>
        this.#renewals.run({ host: new URL(url).host, meter: 'calls', priority: 'release' }, () =>
          client.request(url, request),
        ),
    };
    let after: Credential;
    try {
      after =
        before.method === 'oauth'
          ? await (await import('./oauth.ts')).renewByOAuth(paced, { did: this.did, pdsUrl }, before)
          : await renewByPassword(paced, pdsUrl, this.did, before);
    } catch (error) {
      if (!hasReason(error, 'CredentialRefused')) throw error;
      after = { ...before, lapse: { at: this.#clock.now(), message: error.message } };
    } finally {
      own?.close();
    }
    if (this.#credential !== before) return;
    this.#credential = after;
    await this.#save().catch((error: unknown) => {
      afterOutage(error, () => void this.#save().catch(() => {}));
      throw error;
    });
    if (!before.lapse !== !after.lapse) this.#tell();
    if (after.lapse) throw this.#lapse();
  }

  /** A refresh token works once, and a second use of it can end the whole sign-in. True if another was stored. */
  async #adoptStored(): Promise<boolean> {
    const known = this.#stored;
    const latest = await this.#load?.();
    if (
      !latest ||
      this.#credential !== known ||
      isDeepStrictEqual(latest, JSON.parse(JSON.stringify(known ?? null)))
    )
      return false;
    this.#credential = this.#stored = latest;
    this.#tell();
    return true;
  }

  /** The credential, once it is stored. One that could not be is kept, since its forerunner is spent. */
  async #save(): Promise<Credential | undefined> {
    const credential = this.#credential;
    if (credential !== this.#stored) await this.#store?.(credential);
    return (this.#stored = credential);
  }

  #lapse(): TenderError | undefined {
    if (!this.#credential) return this.#signedOut();
    const { lapse, method } = this.#credential;
    if (!lapse) return undefined;
    const message = `the sign-in of ${this.did} has expired or was revoked (${lapse.message})`;
    const command = `tender login ${this.did}${method === 'password' ? ' --app-password' : ''}`;
    const next = `Sign in again: ${this.#signInAt ?? command}`;
    return new TenderError('SignInExpired', message, { next });
  }

  #signedOut(): TenderError {
    return new TenderError('SignedOut', `${this.did} is not signed in`, {
      next: `Sign in: ${this.#signInAt ?? `tender login ${this.did}`}`,
    });
  }

  #tell(): void {
    for (const listener of this.#listeners) listener();
  }
}

/** Ends a credential's session at its server. An app password itself can only be deleted by its owner. */
export async function revoke({ http, pdsUrl }: Route, did: string, credential: Credential): Promise<void> {
  if (credential.method === 'password') return revokeByPassword(http, pdsUrl, credential);
  return (await import('./oauth.ts')).revokeByOAuth(http, { did, pdsUrl }, credential);
}

import { isAtprotoWebDid, isPlcDid, webDidToDocumentUrl } from '@atcute/identity';
import { type Clock, MINUTE } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import { Lru } from '../host/lru.ts';
import * as z from '../host/zod.ts';
import type { Http } from '../net/http.ts';
import { InFlight } from './in-flight.ts';
import { parseJson } from './json.ts';
import { didKeyOfLegacy } from './keys.ts';

const DidDocument = z.looseObject({
  id: z.string(),
  alsoKnownAs: z.array(z.string()).default([]),
  verificationMethod: z
    .array(
      z.looseObject({
        id: z.string(),
        type: z.unknown().optional(),
        publicKeyMultibase: z.string().optional(),
      }),
    )
    .default([]),
  service: z.array(z.looseObject({ id: z.string(), serviceEndpoint: z.unknown() })).default([]),
});
export type DidDocument = z.infer<typeof DidDocument>;

export interface LookupOptions {
  /** Ask again even if a recent answer is at hand. */
  fresh?: boolean;
}

const TTL = 5 * MINUTE;
const MAX_DOCUMENT_BYTES = 32 * 1024;

/** Resolves did:plc and did:web. A lookup that fails throws: it never passes for an absent DID. */
export class Directory {
  readonly #http: Http;
  readonly #clock: Clock;
  readonly #plcUrl: string;
  readonly #documents = new Lru<{ document: DidDocument; expires: number }>(1024);
  readonly #lookups = new InFlight<DidDocument | undefined>();

  constructor({ http, clock, plcUrl }: { http: Http; clock: Clock; plcUrl: string }) {
    this.#http = http;
    this.#clock = clock;
    this.#plcUrl = plcUrl.replace(/\/$/, '');
  }

  /** Undefined if the DID is not registered, was deleted, or is of a kind that atproto does not have. */
  async resolve(did: string, { fresh = false }: LookupOptions = {}): Promise<DidDocument | undefined> {
    const known = this.#documents.get(did);
    if (known && !fresh && known.expires > this.#clock.now()) return known.document;
    return this.#lookups.share(did, async () => {
      const document = await this.#fetch(did);
      if (document) this.#documents.set(did, { document, expires: this.#clock.now() + TTL });
      else this.#documents.delete(did);
      return document;
    });
  }

  /** The endpoint of a service, such as `atproto_pds`. The id may start with `#`. */
  async service(did: string, id: string, options?: LookupOptions): Promise<string | undefined> {
    const endpoint = (await this.resolve(did, options))?.service.find(named(did, id))?.serviceEndpoint;
    return typeof endpoint === 'string' ? endpoint : undefined;
  }

  /** Every verification method, as a did:key. */
  async keys(did: string, options?: LookupOptions): Promise<string[]> {
    const methods = (await this.resolve(did, options))?.verificationMethod ?? [];
    return methods.flatMap((method) => didKeyOf(method) ?? []);
  }

  /** The one key that may sign the account's commits and service tokens. */
  async signingKey(did: string, options?: LookupOptions): Promise<string | undefined> {
    const method = (await this.resolve(did, options))?.verificationMethod.find(named(did, 'atproto'));
    return method && didKeyOf(method);
  }

  /** Whether a lookup would be answered from memory. */
  knows(did: string): boolean {
    return (this.#documents.get(did)?.expires ?? 0) > this.#clock.now();
  }

  /** Makes the next lookup ask again. */
  forget(did: string): void {
    this.#documents.delete(did);
  }

  async #fetch(did: string): Promise<DidDocument | undefined> {
    const url = this.#locate(did);
    if (!url) return undefined;
    const { status, body } = await this.#http.request(url, { maxBytes: MAX_DOCUMENT_BYTES });
    if (status === 404 || status === 410) return undefined;
    if (status !== 200) throw new TenderError('Unreachable', `cannot look up ${did}: HTTP ${status}`);
    const document = DidDocument.safeParse(parseJson(body.toString())).data;
    if (document?.id === did) return document;
    throw new TenderError('InvalidReply', `the answer for ${did} is not its DID document`);
  }

  #locate(did: string): string | URL | undefined {
    if (isPlcDid(did)) return `${this.#plcUrl}/${did}`;
    return isAtprotoWebDid(did) ? webDidToDocumentUrl(did) : undefined;
  }
}

function named(did: string, name: string): (entry: { id: string }) => boolean {
  const fragment = name.startsWith('#') ? name : `#${name}`;
  return ({ id }) => id === fragment || id === did + fragment;
}

function didKeyOf({
  type,
  publicKeyMultibase,
}: DidDocument['verificationMethod'][number]): string | undefined {
  if (!publicKeyMultibase) return undefined;
  return didKeyOfLegacy(type, publicKeyMultibase) ?? `did:key:${publicKeyMultibase}`;
}

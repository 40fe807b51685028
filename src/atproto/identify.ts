import { Resolver } from 'node:dns/promises';
import { SECOND } from '../host/clock.ts';
import { hasReason, messageOf, TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import type { Http } from '../net/http.ts';
import type { Directory } from './directory.ts';
import { Did, Handle } from './syntax.ts';
import { parseReply, query, XrpcError } from './xrpc.ts';

export interface Identity {
  did: string;
  /** Only if it and the DID name each other. */
  handle?: string;
  pdsUrl: string;
}

/** The DID that a handle claims. Undefined if it claims none. */
export type ResolveHandle = (handle: string) => Promise<string | undefined>;

const Resolved = z.object({ did: Did });

/** The account behind a handle or a DID. A handle that its DID does not claim in turn is refused. */
export async function identify(directory: Directory, resolve: ResolveHandle, who: string): Promise<Identity> {
  const typed = who.startsWith('did:') ? undefined : who;
  const did = typed ? await resolve(typed) : who;
  const document = did && (await directory.resolve(did));
  if (!did || !document) {
    throw new TenderError(
      'UnknownIdentity',
      did ? `the directory does not know ${did}` : `no account has the handle ${who}`,
      {
        next: 'Check its spelling. For an account outside the public network, give --plc and --pds.',
      },
    );
  }
  const claimed = Handle.safeParse(
    document.alsoKnownAs.find((name) => name.startsWith('at://'))?.slice(5),
  ).data;
  if (typed && claimed !== typed) {
    throw new TenderError(
      'WrongHandle',
      `${typed} points to ${did}, whose handle is ${claimed ?? 'not set'}`,
      {
        next: `If that account is yours, sign in by its DID: tender login ${did}`,
      },
    );
  }
  const endpoint = await directory.service(did, 'atproto_pds');
  if (!endpoint || !URL.canParse(endpoint)) throw new TenderError('UnknownIdentity', `${did} names no PDS`);
  const isMutual = typed || (claimed && (await resolve(claimed).catch(() => undefined)) === did);
  return { did, handle: isMutual ? claimed : undefined, pdsUrl: new URL(endpoint).origin };
}

/** Takes the word of a PDS, for handles that no DNS knows. */
export function askingPds(http: Http, pdsUrl: string): ResolveHandle {
  return async (handle) => {
    try {
      return parseReply(Resolved, await query(http, pdsUrl, 'com.atproto.identity.resolveHandle', { handle }))
        .did;
    } catch (error) {
      if (error instanceof XrpcError && error.status === 400) return undefined;
      throw error;
    }
  };
}

/** Asks the handle's own domain: its TXT record, and failing that its web server. */
export function askingDomain(http: Http, textsOf = systemTexts): ResolveHandle {
  return async (handle) => {
    const texts = await textsOf(`_atproto.${handle}`).catch(() => []);
    const dids = new Set(texts.flatMap((parts) => /^did=(.*)/.exec(parts.join(''))?.[1] ?? []));
    if (dids.size > 1) throw new TenderError('WrongHandle', `the DNS records of ${handle} name several DIDs`);
    if (dids.size === 1) return Did.safeParse([...dids][0]).data;
    try {
      const { status, body } = await http.request(`https://${handle}/.well-known/atproto-did`, {
        maxBytes: 65_536,
      });
      return status === 200 ? Did.safeParse(body.toString().trim()).data : undefined;
    } catch (error) {
      if (!hasReason(error, 'Unreachable')) throw error;
      throw new TenderError('UnknownIdentity', `${handle} has no DID in DNS, and ${messageOf(error)}`, {
        next: 'Check its spelling and your connection, or sign in by DID.',
      });
    }
  };
}

function systemTexts(name: string): Promise<string[][]> {
  return new Resolver({ timeout: 2 * SECOND, tries: 2 }).resolveTxt(name);
}

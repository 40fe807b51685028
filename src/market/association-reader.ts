import type { StrongRef } from '../atproto/records.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import type { Reader } from './association.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { authorOf, collectionOf, sameRef } from './refs.ts';
import { eventUris, receiptUri } from './uris.ts';

const Ref = z.object({ uri: z.string(), cid: z.string() });

/**
 * Reads the network as it is now, so that whatever is granted or taken back counts at once. Reads nothing after
 * `signal` aborts. An error's message names only what was asked for, and its cause has the rest.
 */
export function readerOf(
  { directory, repos }: Pick<Party, 'directory' | 'repos'>,
  signal: AbortSignal,
): Reader {
  async function lookUp<T>(what: string, read: () => Promise<T>): Promise<T | undefined> {
    signal.throwIfAborted();
    try {
      return await read();
    } catch (cause) {
      if (hasReason(cause, 'UnknownIdentity')) return undefined;
      throw new TenderError('Unreachable', `${what} cannot be read`, { cause });
    }
  }
  const record = (uri: string) => lookUp(`the repo of ${authorOf({ uri })}`, () => repos.get(uri));
  return {
    async aliases(did) {
      const document = await lookUp(`the document of ${did}`, () => directory.resolve(did, { fresh: true }));
      return document?.alsoKnownAs ?? [];
    },
    record,
    isHeld: (accept) => isHeld(record, accept),
  };
}

/** The accept stands, the bidder has answered it with a receipt, and neither side has published an end. */
export async function isHeld(record: Reader['record'], ref: StrongRef): Promise<boolean> {
  const accept = await record(ref.uri);
  const bidder = accept?.cid === ref.cid && bidderIn(accept.value.bid);
  if (!bidder) return false;
  const uri = receiptUri(bidder, ref);
  const answered = Ref.safeParse((await record(uri))?.value.accept).data;
  if (!answered || !sameRef(answered, ref)) return false;
  const ends = await Promise.all([
    record(eventUris(authorOf(ref), { uri }, { type: NSID.delete }).payload),
    record(eventUris(bidder, { uri }, { type: NSID.terminated }).payload),
  ]);
  return !ends.some(Boolean);
}

/** Undefined for anything but a ref to a bid. */
function bidderIn(field: unknown): string | undefined {
  try {
    const bid = Ref.parse(field);
    return collectionOf(bid) === NSID.bid ? authorOf(bid) : undefined;
  } catch {
    return undefined;
  }
}

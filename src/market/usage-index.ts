import type { StoredRecord, StrongRef } from '../atproto/records.ts';
import { RecordValue } from '../atproto/syntax.ts';
import { parseReply, query } from '../atproto/xrpc.ts';
import { TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { authorOf, invalid } from './refs.ts';
import { checkShape } from './shapes.ts';
import { eventUris, receiptUri } from './uris.ts';
import { MAX_SKEW, type Period, type Side } from './usage.ts';

// Finds a party's contracts in its own repo. Nothing here is verified: it only decides what is worth reading.

/** A contract that may have run in the period. */
export interface Lead {
  peer: string;
  accept: StrongRef;
  receipt: string;
  /** Whether our own repo shows that there has been a receipt. */
  issued: boolean;
}

/** For each side, the record that it has for every contract, and the one with which it ends one. */
export const OWN_RECORDS = {
  rented: { opening: NSID.accept, ending: NSID.delete, endTime: 'createdAt' },
  sold: { opening: NSID.receipt, ending: NSID.terminated, endTime: 'observedAt' },
} as const;

const Page = z.object({
  records: z.array(z.object({ uri: z.string(), cid: z.string(), value: RecordValue })),
  cursor: z.string().nullish(),
});

/** When the party ended each of its contracts, by the URI of the record that says so. */
export async function ownEndings(
  party: Party,
  side: Side,
  signal?: AbortSignal,
): Promise<Map<string, number>> {
  const { ending, endTime } = OWN_RECORDS[side];
  const endings = new Map<string, number>();
  for await (const { uri, value } of ownRecords(party, ending, signal))
    endings.set(uri, Date.parse(String(value[endTime])));
  return endings;
}

/**
 * The contract of one of the party's accepts or receipts, unless it lies outside the period. The margins are
 * the skew that `rentalOf` allows, so nothing is passed over that the other side would count.
 */
export function leadOf(
  record: StoredRecord,
  side: Side,
  endings: ReadonlyMap<string, number>,
  { since, until }: Period,
): Lead | undefined {
  if (Date.parse(String(record.value.createdAt)) - MAX_SKEW >= until) return undefined;
  const accept = side === 'rented' ? record : checkShape(NSID.receipt, record).value.accept;
  const bidder = authorOf(side === 'rented' ? checkShape(NSID.accept, record).value.bid : record);
  const receipt = receiptUri(bidder, accept);
  const ending = eventUris(authorOf(record), { uri: receipt }, { type: OWN_RECORDS[side].ending });
  const ended = endings.get(ending.payload);
  if ((ended ?? Infinity) + MAX_SKEW < since) return undefined;
  if (side === 'rented') return { peer: bidder, accept, receipt, issued: ended !== undefined };
  // The requester would never find it.
  if (receipt !== record.uri) throw invalid(record, 'is not at the key that its content derives');
  return { peer: authorOf(accept), accept, receipt, issued: true };
}

/** A page at a time and with no cap, unlike `Repos.list`: the repo is our own, and only ever grows. */
export async function* ownRecords(
  { did, directory, http }: Party,
  collection: string,
  signal?: AbortSignal,
): AsyncGenerator<StoredRecord> {
  const pds = await directory.service(did, 'atproto_pds');
  if (!pds) throw new TenderError('UnknownIdentity', `${did} does not exist, or names no PDS`);
  const cursors = new Set<string>();
  for (let cursor: string | undefined; ; cursors.add(cursor)) {
    signal?.throwIfAborted();
    const params = { repo: did, collection, limit: 100, cursor };
    const page = parseReply(Page, await query(http, pds, 'com.atproto.repo.listRecords', params));
    if (page.cursor && cursors.has(page.cursor))
      throw new TenderError('InvalidReply', `the PDS of ${did} lists the same records again and again`);
    yield* page.records;
    if (!page.cursor) return;
    cursor = page.cursor;
  }
}

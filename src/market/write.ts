import type { Priority } from '../atproto/rate-limit.ts';
import { atUri, parseAtUri, recordCid, type StoredRecord } from '../atproto/records.ts';
import { MINUTE, timestamp } from '../host/clock.ts';
import { hasReason } from '../host/errors.ts';
import type { Explanation } from '../kinds/fields.ts';
import { attest } from './attestation.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { find } from './read.ts';
import { checkShape, type Collection, type Fields, isSigned, type MarketRecord } from './shapes.ts';
import { keyBindingUri } from './uris.ts';

/** How long after we gave up on a write it may still reach our PDS. */
export const LATE_WRITE = MINUTE;

/** A record's fields, where `createdAt` defaults to now. */
export type Draft<C extends Collection> = Omit<Fields<C>, 'createdAt'> & { createdAt?: string };

/** Makes a record, signed if its kind is, without publishing it. Its CID is known, so others can refer to it. */
export async function compose<C extends Collection>(
  party: Party,
  collection: C,
  uri: string,
  draft: Draft<C>,
): Promise<MarketRecord<C>> {
  const createdAt = draft.createdAt ?? timestamp(party.clock.now());
  // Hash what the PDS will receive, in which a field set to undefined is no field.
  const body: object = JSON.parse(JSON.stringify({ ...draft, $type: collection, createdAt }));
  const value = isSigned(collection) ? await attest(body, party.did, party.key) : body;
  return checkShape(collection, { uri, cid: recordCid(value), value });
}

/**
 * Creates `record` and the `parts` it refers to, in one commit. If its key is taken, the record that is there
 * is returned instead: peers may already have pinned its CID.
 */
export async function publishOnce<C extends Collection>(
  party: Party,
  record: MarketRecord<C>,
  parts: readonly StoredRecord<object>[] = [],
): Promise<MarketRecord<C>> {
  const findEarlier = () => find<C>(party, record.value.$type, record.uri);
  // A write that fails still counts against a rate limit, and a release is repeated for as long as its peer is away.
  const known = party.published.get(record.uri) && (await findEarlier());
  if (known) return known;
  const records = [...parts, record];
  const writes = records.map((each) => ({ action: 'create' as const, ...placed(each) }));
  try {
    await party.account.write(writes, priorityOf(records));
  } catch (error) {
    const earlier = await findEarlier();
    if (!earlier) throw error;
    party.published.set(record.uri, true);
    return earlier;
  }
  party.published.set(record.uri, true);
  for (const each of records) party.verified.add(each);
  return record;
}

/** Creates or replaces the party's record at `rkey`. For records that no ref pins. */
export async function publishLatest<C extends Collection>(
  party: Party,
  collection: C,
  rkey: string,
  draft: Draft<C>,
  priority?: Priority,
): Promise<void> {
  const { value } = await compose(party, collection, atUri(party.did, collection, rkey), draft);
  await party.account.put(collection, rkey, value, priority);
}

/** Why our PDS has refused a write, if it would refuse it again until the market's operator acts. */
export function barredBy(error: unknown): Explanation | undefined {
  if (!hasReason(error, 'MemberRemoved', 'QuotaExceeded')) return undefined;
  return { reason: error.reason, message: error.message, next: 'Ask whoever runs your market.' };
}

/** What ends a contract goes before all else. */
export function priorityOf(records: readonly { uri: string }[]): Priority {
  const collections = records.map(({ uri }) => parseAtUri(uri).collection);
  return collections.some((each) => each === NSID.delete || each === NSID.terminated)
    ? 'release'
    : 'ordinary';
}

/** A record as a write to its repo names it. */
export function placed({ uri, value }: StoredRecord<object>): {
  collection: string;
  rkey: string;
  value: object;
} {
  const { collection, rkey } = parseAtUri(uri);
  return { collection, rkey, value };
}

/** Declares the party's key as its own. Until then, peers reject whatever it signs. */
export async function bindKey(
  party: Party,
  service: 'bidder_attestation' | 'market_requester',
): Promise<void> {
  const { did, key } = party;
  const binding = { keyId: key.did, challenge: did, service };
  await publishOnce(party, await compose(party, NSID.keyBinding, keyBindingUri(did, key.did), binding));
}

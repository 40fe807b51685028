import type { StrongRef } from '../atproto/records.ts';
import { checkSignature } from './key-bindings.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { collectionOf, invalid } from './refs.ts';
import { checkShape, type Collection, isSigned, type MarketRecord } from './shapes.ts';

/**
 * The record that is at `uri` now, fully checked, or undefined if its author's PDS says there is none.
 * `InvalidRecord` is final. Any other error means that we could not tell.
 */
export async function find<C extends Collection>(
  party: Party,
  collection: C,
  uri: string,
): Promise<MarketRecord<C> | undefined> {
  if (collectionOf({ uri }) !== collection) throw invalid({ uri }, `is not a ${collection}`);
  const fetched = await party.repos.get(uri);
  if (!fetched) return undefined;
  const record = checkShape(collection, fetched);
  if (!party.verified.get(record)) {
    if (isSigned(collection)) await checkSignature(record, party.bindings);
    party.verified.add(record);
  }
  return record;
}

/** As `find`, for one version of a record. A ref to something that is not there is an `InvalidRecord` too. */
export async function read<C extends Collection>(
  party: Party,
  collection: C,
  ref: StrongRef,
): Promise<MarketRecord<C>> {
  // A requester takes an accept back by deleting it, so only its repo can say that one still stands.
  const known = collection === NSID.accept ? undefined : party.verified.get(ref);
  if (known) return checkShape(collection, known);
  const record = await find(party, collection, ref.uri);
  if (!record) throw invalid(ref, 'does not exist');
  if (record.cid !== ref.cid) throw invalid(ref, 'is not the version that was named');
  return record;
}

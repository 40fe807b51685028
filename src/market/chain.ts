import type { StoredRecord, StrongRef } from '../atproto/records.ts';
import { TUNNEL_TAG } from './events.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { authorOf, collectionOf } from './refs.ts';
import { checkShape, isCollection, refsIn } from './shapes.ts';
import { type EventName, eventUris } from './uris.ts';

/** As far as a contract has got. */
export interface ChainRefs {
  rfp: StrongRef;
  bid?: StrongRef;
  accept?: StrongRef;
  receipt?: StrongRef;
}

const EVENTS: EventName[] = [
  { type: NSID.onNetwork },
  { type: NSID.onNetwork, tag: TUNNEL_TAG },
  { type: NSID.hostKeys },
  { type: NSID.sandbox },
  { type: NSID.delete },
  { type: NSID.terminated },
];

/** The fields that lead to a record's own parts, and not back to an earlier step. */
const PARTS = ['payload', 'config', 'policies'];

/** A contract's records in order, as their repos hold them now. Judging them is left to `auditChain`. */
export async function collectChain(
  { repos }: Pick<Party, 'repos'>,
  { rfp, bid, accept, receipt }: ChainRefs,
): Promise<StoredRecord[]> {
  const steps = [rfp, bid, accept, receipt].flatMap((ref) => ref?.uri ?? []);
  const envelopes = receipt
    ? EVENTS.map(
        (name) => eventUris(authorOf(name.type === NSID.delete ? rfp : receipt), receipt, name).envelope,
      )
    : [];
  const groups = [...steps, ...envelopes].map(async (uri) => {
    const record = await repos.get(uri);
    return record ? [...(await Promise.all(partsOf(record).map((part) => repos.get(part)))), record] : [];
  });
  const records = (await Promise.all(groups)).flat().filter((record) => record !== undefined);
  // The RFP and the receipt both lead to the compute.vm.
  return [...new Map(records.map((record) => [record.uri, record])).values()];
}

function partsOf(record: StoredRecord): string[] {
  const collection = collectionOf(record);
  try {
    const refs = isCollection(collection) ? refsIn(checkShape(collection, record)) : [];
    return refs.filter(({ field }) => PARTS.includes(field)).map(({ ref }) => ref.uri);
  } catch {
    // The audit will say what is wrong with it.
    return [];
  }
}

import * as TID from '@atcute/tid';
import { parseAtUri, type StoredRecord, type StrongRef } from '../atproto/records.ts';
import { checkSender, nameOf } from './events.ts';
import { isEventType, NSID } from './nsid.ts';
import { checkReceiptBinding, checkReceiptPayload } from './receipt.ts';
import { authorOf, collectionOf, invalid, sameRef } from './refs.ts';
import { checkShape, type Collection, isCollection, type MarketRecord, refsIn } from './shapes.ts';
import { bidUris, eventUris, receiptUri } from './uris.ts';

/** The records that mean something without another one pointing to them. */
const STANDALONE: readonly string[] = [NSID.rfp, NSID.bid, NSID.accept, NSID.receipt, NSID.event];

/** How well-formed records hang together. Each check throws `InvalidRecord`, or returns the names of what held. */
export class Links {
  readonly #byUri: Map<string, StoredRecord>;
  readonly #wanted: Set<string>;
  /** The CIDs of records that no ref leads to. */
  readonly #unclaimed: Set<string>;
  readonly #complete: boolean;

  /** Unless the chain has to be `complete`, a ref may lead to a record that was left out. */
  constructor(records: readonly StoredRecord[], complete: boolean) {
    this.#byUri = new Map(records.map((record) => [record.uri, record]));
    this.#wanted = new Set(records.flatMap(refsIn).map(({ ref }) => ref.uri));
    this.#unclaimed = new Set(records.filter(({ uri }) => !this.#wanted.has(uri)).map(({ cid }) => cid));
    this.#complete = complete;
  }

  check(record: StoredRecord): string[] {
    if (this.#byUri.get(record.uri) !== record) throw invalid(record, 'is given twice');
    const collection = collectionOf(record);
    const needsRef = this.#complete ? !STANDALONE.includes(collection) : !isCollection(collection);
    if (needsRef && !this.#wanted.has(record.uri)) throw invalid(record, 'is not part of the contract');
    return [...this.#checkRefs(record), ...this.#checkStep(record)];
  }

  #checkRefs(record: StoredRecord): string[] {
    return refsIn(record).flatMap(({ field, ref }) => {
      const target = this.#byUri.get(ref.uri);
      if (target?.cid === ref.cid) return `${field} ref`;
      if (target) throw invalid(record, `names another version of its ${field}`);
      if (this.#unclaimed.has(ref.cid)) throw invalid(record, `names its ${field} by another URI`);
      if (this.#complete) throw invalid(record, `names a ${field} that is missing or invalid`);
      return [];
    });
  }

  #checkStep(record: StoredRecord): string[] {
    switch (collectionOf(record)) {
      case NSID.bid: {
        const { rfp } = checkShape(NSID.bid, record).value;
        return hasTidKey(record) ? [] : checkKey(record, bidUris(authorOf(record), rfp).bid);
      }
      case NSID.accept: {
        const accept = checkShape(NSID.accept, record);
        const bid = this.#get(NSID.bid, accept.value.bid);
        if (bid && !sameRef(bid.value.rfp, accept.value.rfp))
          throw invalid(accept, 'takes a bid on another RFP');
        return [];
      }
      case NSID.receipt: {
        const receipt = checkShape(NSID.receipt, record);
        const rfp = this.#get(NSID.rfp, receipt.value.rfp);
        const accept = this.#get(NSID.accept, receipt.value.accept);
        if (rfp) checkReceiptPayload(receipt, rfp);
        if (accept) checkReceiptBinding(receipt, accept);
        const key = hasTidKey(record)
          ? []
          : checkKey(record, receiptUri(authorOf(record), receipt.value.accept));
        return accept ? ['receipt binding', ...key] : key;
      }
      case NSID.event: {
        const envelope = checkShape(NSID.event, record);
        const receipt = this.#get(NSID.receipt, envelope.value.receipt);
        if (!receipt) return [];
        checkSender(envelope, receipt);
        const type = collectionOf(envelope.value.payload);
        const payload = isEventType(type) ? this.#get(type, envelope.value.payload) : undefined;
        if (!payload || hasTidKey(receipt)) return ['sender'];
        return [
          'sender',
          ...checkKey(record, eventUris(authorOf(record), receipt, nameOf(payload.value)).envelope),
        ];
      }
      default:
        return [];
    }
  }

  #get<C extends Collection>(collection: C, ref: StrongRef): MarketRecord<C> | undefined {
    const record = this.#byUri.get(ref.uri);
    return record && checkShape(collection, record);
  }
}

/** Older peers derive no keys. */
function hasTidKey({ uri }: StrongRef): boolean {
  return TID.validate(parseAtUri(uri).rkey);
}

/** No signature covers a record's key, and nothing refers to the last record of a chain. */
function checkKey(record: StrongRef, expected: string): string[] {
  if (record.uri !== expected) throw invalid(record, 'is not at the key that its content derives');
  return ['record key'];
}

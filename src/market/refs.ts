import { parseAtUri, type StrongRef } from '../atproto/records.ts';
import { TenderError } from '../host/errors.ts';
import { NSID } from './nsid.ts';

export function authorOf({ uri }: { uri: string }): string {
  return parseAtUri(uri).did;
}

export function collectionOf({ uri }: { uri: string }): string {
  return parseAtUri(uri).collection;
}

export function sameRef(a: StrongRef, b: StrongRef): boolean {
  return a.uri === b.uri && a.cid === b.cid;
}

/** Only the URI and CID of a record or ref, as an object of ours would keep them. */
export function refOf({ uri, cid }: StrongRef): StrongRef {
  return { uri, cid };
}

/** A ref as it is written inside a record. */
export function linkTo({ uri, cid }: StrongRef): StrongRef & { $type: string } {
  return { $type: NSID.strongRef, uri, cid };
}

/** A final verdict on a record: trying again will not change it. Never use it for a lookup that failed. */
export function invalid({ uri }: { uri: string }, fault: string): TenderError {
  return new TenderError('InvalidRecord', `${uri} ${fault}`);
}

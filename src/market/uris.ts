import { toBase58Btc } from '@atcute/multibase';
import { atUri, parseAtUri, type StrongRef } from '../atproto/records.ts';
import { sha256, shortHash } from '../host/hash.ts';
import { type EventType, NSID } from './nsid.ts';

// Where each record lives. Peers compute the same URIs to fetch records unasked, and a retry finds its own work.

/** Tells the events of one contract apart. Only a `vm.onNetwork` has a tag. */
export interface EventName {
  type: EventType;
  tag?: string;
}

export function bidUris(bidder: string, rfp: StrongRef): { bid: string; terms: string; config: string } {
  const rkey = `bid-${shortHash(`${bidder}\0${rfp.uri}#${rfp.cid}`, 20)}`;
  return {
    bid: atUri(bidder, NSID.bid, rkey),
    terms: atUri(bidder, NSID.freeTerms, `${rkey}-payload`),
    config: atUri(bidder, NSID.wifConfig, `${rkey}-config`),
  };
}

export function acceptUri(requester: string, contractName: string, rfp: StrongRef, bid: StrongRef): string {
  const rkey = tidLike('accept', requester, contractName, rfp.uri, rfp.cid, bid.uri, bid.cid);
  return atUri(requester, NSID.accept, rkey);
}

export function receiptUri(bidder: string, accept: StrongRef): string {
  return atUri(bidder, NSID.receipt, `receipt-${shortHash(`${accept.uri}\n${accept.cid}`, 32)}`);
}

/** Each side's has the key of the receipt. */
export function leaseUri(author: string, receipt: { uri: string }): string {
  return atUri(author, NSID.lease, parseAtUri(receipt.uri).rkey);
}

const BIDDER_EVENTS = {
  [NSID.onNetwork]: { label: 'onNetwork', prefix: 'onnetwork' },
  [NSID.hostKeys]: { label: 'hostKeys', prefix: 'hostkeys' },
  [NSID.sandbox]: { label: NSID.sandbox, prefix: 'compublicdomainrelaytempcomputeeventsvmsandbox' },
  [NSID.terminated]: { label: 'terminated', prefix: 'termination' },
};

export function eventUris(
  author: string,
  receipt: { uri: string },
  { type, tag }: EventName,
): { payload: string; envelope: string } {
  const at = (payload: string, envelope: string) => ({
    payload: atUri(author, type, payload),
    envelope: atUri(author, NSID.event, envelope),
  });
  if (type === NSID.delete) return at(tidLike('delete', receipt.uri), tidLike('event', receipt.uri));
  const { label, prefix } = BIDDER_EVENTS[type];
  const key = [label, tag, receipt.uri].filter(Boolean).join(':');
  return at(`${prefix}-payload-${shortHash(key, 32)}`, `${prefix}-event-${shortHash(`event:${key}`, 32)}`);
}

export function keyBindingUri(did: string, didKey: string): string {
  return atUri(did, NSID.keyBinding, toBase58Btc(sha256(`${did}:${didKey}`).subarray(0, 24)).slice(0, 32));
}

export function rbacUri(accept: { uri: string }): string {
  const { did, rkey } = parseAtUri(accept.uri);
  return atUri(did, NSID.rbac, `node.${rkey}`);
}

const TID_ALPHABET = '234567abcdefghijklmnopqrstuvwxyz';

function tidLike(...parts: string[]): string {
  return Array.from(sha256(parts.join('\0')).subarray(0, 13), (byte) => TID_ALPHABET[byte % 32]).join('');
}

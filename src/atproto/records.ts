import { randomInt } from 'node:crypto';
import { encode } from '@atcute/cbor';
import * as CID from '@atcute/cid';
import { isDid, isNsid, isRecordKey } from '@atcute/lexicons/syntax';
import * as TID from '@atcute/tid';
import type { Clock } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';

export interface StrongRef {
  uri: string;
  cid: string;
}

/** `value` is in atproto's JSON form: links are `{ $link }` and bytes are `{ $bytes }`. */
export interface StoredRecord<T = Record<string, unknown>> extends StrongRef {
  value: T;
}

/** A value as a repo stores it: DAG-CBOR, named by its hash. */
export interface Block {
  cid: string;
  bytes: Uint8Array;
}

/** Throws `InvalidRecord` for a value that DAG-CBOR cannot hold. */
export function toBlock(value: unknown): Block {
  try {
    if (hasConstructorField(value)) throw new Error('a field is named "constructor"');
    const bytes = encode(value);
    return { cid: CID.toString(CID.createSync(CID.CODEC_DCBOR, bytes)), bytes };
  } catch (cause) {
    throw new TenderError('InvalidRecord', 'the record is not valid atproto data', { cause });
  }
}

/**
 * The encoder knows a map by its `constructor`. Given a field of that name it fails, or, if there is a `$bytes` or a
 * `$link` too, writes that alone. The hash and the signature would then hold whatever the other fields said.
 */
function hasConstructorField(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || value instanceof Uint8Array) return false;
  return Object.hasOwn(value, 'constructor') || Object.values(value).some(hasConstructorField);
}

export function recordCid(value: unknown): string {
  return toBlock(value).cid;
}

export function atUri(did: string, collection: string, rkey: string): string {
  return `at://${did}/${collection}/${rkey}`;
}

/** Takes only the URI of a record whose author is named by DID, since a handle can change hands. */
export function parseAtUri(uri: string): { did: string; collection: string; rkey: string } {
  const [, did, collection, rkey] = /^at:\/\/([^/]+)\/([^/]+)\/([^/]+)$/.exec(uri) ?? [];
  if (isDid(did) && isNsid(collection) && isRecordKey(rkey)) return { did, collection, rkey };
  throw new TenderError('InvalidRecord', `${JSON.stringify(uri.slice(0, 200))} is not the URI of a record`);
}

const CLOCK_ID = randomInt(1024);
const lastMicros = new WeakMap<Clock, number>();

/** A timestamp id that sorts after every earlier one from this clock, and after `previous`. */
export function newTid(clock: Clock, previous?: string): string {
  const floor = Math.max(lastMicros.get(clock) ?? 0, previous ? TID.parse(previous).timestamp : 0);
  const micros = Math.max(Math.floor(clock.now() * 1000), floor + 1);
  lastMicros.set(clock, micros);
  return TID.create(micros, CLOCK_ID);
}

import { encode } from '@atcute/cbor';
import * as CID from '@atcute/cid';
import { recordCid, type StoredRecord } from '../atproto/records.ts';

/** Whether a record from a file has the CID it claims, as a standard PDS computes it or as the older market did. */
export function matchesCid({ cid, value }: StoredRecord): boolean {
  try {
    if (hasCanonicalBytes(value) && recordCid(value) === cid) return true;
    return CID.toString(CID.createSync(CID.CODEC_DCBOR, encodeLiterally(value))) === cid;
  } catch {
    return false;
  }
}

/** Base64 has spare bits and two alphabets, so the text could otherwise change while the bytes stay the same. */
function hasCanonicalBytes(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return true;
  if (!('$bytes' in value) || typeof value.$bytes !== 'string')
    return Object.values(value).every(hasCanonicalBytes);
  const padded = Buffer.from(value.$bytes, 'base64').toString('base64');
  return value.$bytes === padded || value.$bytes === padded.replace(/=+$/, '');
}

const ARRAY = 4;
const MAP = 5;

/** DAG-CBOR in which `{ $bytes }` stays a map of text. */
function encodeLiterally(value: unknown): Uint8Array {
  if (typeof value !== 'object' || value === null) return encode(value);
  if (Array.isArray(value))
    return Buffer.concat([header(ARRAY, value.length), ...value.map(encodeLiterally)]);
  const entries = Object.entries(value).map(([key, item]) =>
    Buffer.concat([encode(key), encodeLiterally(item)]),
  );
  return Buffer.concat([header(MAP, entries.length), ...entries.toSorted(Buffer.compare)]);
}

/** A length is written as the number would be, with the type in the top three bits. */
function header(type: number, length: number): Uint8Array {
  return encode(length).map((byte, index) => (index === 0 ? byte | (type << 5) : byte));
}

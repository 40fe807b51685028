import { type Block, toBlock } from '../records.ts';
import { invalidRequest, XrpcError } from '../xrpc.ts';
import type { RecordChange } from './repo-store.ts';

const MAX_RECORD_BYTES = 1_000_000;

export interface RecordWrite extends RecordChange {
  /** Whether the record must be there beforehand. Unset, either will do. */
  exists?: boolean;
  /** The CID that it must have beforehand, or null for none. */
  swap?: string | null;
}

/** A write that alters a record whose CID was `prev`. */
export interface Operation extends RecordChange {
  path: string;
  prev: string | undefined;
}

export function encodeRecord(collection: string, value: Record<string, unknown>): Block {
  const record = { $type: collection, ...value };
  if (record.$type !== collection) throw invalidRequest(`the record's $type must be ${collection}`);
  if (hasFraction(record)) throw invalidRequest('a record can hold whole numbers only');
  const block = toBlock(record);
  if (block.bytes.length > MAX_RECORD_BYTES)
    throw invalidRequest(`the record is over ${MAX_RECORD_BYTES} bytes`);
  return block;
}

function hasFraction(value: unknown): boolean {
  if (typeof value === 'number') return !Number.isInteger(value);
  return typeof value === 'object' && value !== null && Object.values(value).some(hasFraction);
}

/** Checks each write's conditions, and leaves out the writes that would alter nothing. */
export function planWrites(
  writes: readonly RecordWrite[],
  currentCid: (collection: string, rkey: string) => string | undefined,
): Operation[] {
  const seen = new Set<string>();
  return writes.flatMap(({ collection, rkey, block, exists, swap }) => {
    const path = `${collection}/${rkey}`;
    if (seen.has(path)) throw invalidRequest(`${path} is written twice`);
    seen.add(path);
    const prev = currentCid(collection, rkey);
    if (swap !== undefined && swap !== (prev ?? null))
      throw new XrpcError(400, 'InvalidSwap', `${path} has changed`);
    if (exists === false && prev) throw new XrpcError(400, 'RecordExists', `${path} already exists`);
    if (exists === true && !prev) throw new XrpcError(400, 'RecordNotFound', `${path} does not exist`);
    return block?.cid === prev ? [] : { collection, rkey, block, path, prev };
  });
}

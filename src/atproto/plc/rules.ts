import { HOUR } from '../../host/clock.ts';
import { isSupportedKey } from '../keys.ts';
import { toBlock } from '../records.ts';
import { invalidRequest } from '../xrpc.ts';
import { didOf, type Operation, signerRank } from './operation.ts';

const RECOVERY_WINDOW = 72 * HOUR;
const MAX_OPERATION_BYTES = 7500;

export interface Entry {
  cid: string;
  operation: Operation;
  /** Of the key that signed it, among the rotation keys then in force. */
  rank: number;
  createdAt: number;
}

/**
 * Decides whether `operation` may join `chain`, the operations of `did` that stand, oldest first.
 * Returns its signer's rank and the entries that it overrules. Throws 400 if it may not.
 */
export async function admit(
  did: string,
  operation: Operation,
  chain: readonly Entry[],
  now: number,
): Promise<{ rank: number; overruled: Entry[] }> {
  await checkForm(operation);
  const at = chain.findIndex(({ cid }) => cid === operation.prev);
  const authority = chain.length === 0 ? genesis(did, operation) : chain[at]?.operation;
  if (!authority) throw invalidRequest('prev does not name an operation that stands');
  if (authority.type === 'plc_tombstone') throw invalidRequest('nothing can follow a tombstone');

  const rank = await signerRank(operation, authority.rotationKeys);
  if (rank === undefined) throw invalidRequest('the operation is not signed by a rotation key');

  const overruled = chain.slice(at + 1);
  const [disputed] = overruled;
  if (disputed && rank >= disputed.rank) throw invalidRequest('only a higher key can overrule an operation');
  if (disputed && now - disputed.createdAt > RECOVERY_WINDOW) {
    throw invalidRequest('an operation can be overruled for 72 hours only');
  }
  return { rank, overruled };
}

/** The first operation is its own authority, and its hash is the DID. */
function genesis(did: string, operation: Operation): Operation {
  if (operation.prev !== null) throw invalidRequest('the DID is not registered, so prev must be null');
  if (didOf(operation) !== did) throw invalidRequest('the DID is not derived from this operation');
  return operation;
}

async function checkForm(operation: Operation): Promise<void> {
  if (sizeOf(operation) > MAX_OPERATION_BYTES) {
    throw invalidRequest(`the operation is over ${MAX_OPERATION_BYTES} bytes`);
  }
  if (operation.type === 'plc_tombstone') return;
  const keys = operation.rotationKeys;
  if (new Set(keys).size < keys.length) throw invalidRequest('a rotation key is listed twice');
  for (const key of keys) {
    if (!(await isSupportedKey(key))) throw invalidRequest('a rotation key is neither secp256k1 nor P-256');
  }
}

function sizeOf(operation: Operation): number {
  try {
    return toBlock(operation).bytes.length;
  } catch {
    throw invalidRequest('the operation is not valid atproto data');
  }
}

import * as CID from '@atcute/cid';
import { toBase64 } from '@atcute/multibase';
import { type SigningKey, verifySignature } from '../atproto/keys.ts';
import { recordCid } from '../atproto/records.ts';
import * as z from '../host/zod.ts';
import { NSID } from './nsid.ts';

/** Each one can cost a verification and a lookup. */
const MAX_SIGNATURES = 8;

/** Node decodes either alphabet, padded or not. */
const Base64 = z.string().regex(/^[\w+/-]+={0,2}$/);

const InlineSignature = z.object({
  $type: z.string().min(1),
  key: z.string(),
  cid: z.string(),
  signature: z.union([Base64, z.object({ $bytes: Base64 }).transform(({ $bytes }) => $bytes)]),
});

const Signed = z.object({
  signatures: z.array(z.looseObject({})).max(MAX_SIGNATURES),
});

/** The hash that ties a record to a statement about it, and to the repo it is in. */
export function attestationCid(record: object, statement: object, repo: string): string {
  const $sig = { ...omit(statement, 'cid', 'signature'), repository: repo };
  return recordCid({ ...omit(record, 'signatures'), $sig });
}

/** What a receipt's `cid` must be. The receipt is the statement, and the accept the record. */
export function receiptBinding(receipt: object, accept: object, requester: string): string {
  return attestationCid(accept, omit(receipt, 'signatures'), requester);
}

/** Signs a record for the repo of `author`. Copied to another repo, the signature fails. */
export async function attest<T extends object>(
  record: T,
  author: string,
  key: SigningKey,
): Promise<T & { signatures: object[] }> {
  const statement = { $type: NSID.signature, key: key.did, issuer: author };
  const cid = attestationCid(record, statement, author);
  const signature = { $bytes: toBase64(await key.sign(CID.fromString(cid).bytes)) };
  return { ...record, signatures: [{ ...statement, cid, signature }] };
}

/** The keys that really signed this record for `author`'s repo, whoever they belong to. None if an entry is broken. */
export async function signersOf(record: object, author: string): Promise<string[]> {
  const signers = new Set<string>();
  for (const entry of Signed.safeParse(record).data?.signatures ?? []) {
    // Points to a proof kept elsewhere.
    if ('uri' in entry) continue;
    const inline = InlineSignature.safeParse(entry).data;
    if (!inline) return [];
    if (attestationCid(record, entry, author) !== inline.cid) continue;
    const signature = Buffer.from(inline.signature, 'base64');
    if (await verifySignature(inline.key, CID.fromString(inline.cid).bytes, signature))
      signers.add(inline.key);
  }
  return [...signers];
}

function omit(value: object, ...keys: string[]): object {
  return Object.fromEntries(Object.entries(value).filter(([key]) => !keys.includes(key)));
}

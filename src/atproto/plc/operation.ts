import { encode } from '@atcute/cbor';
import { toBase32 } from '@atcute/multibase';
import { sha256 } from '../../host/hash.ts';
import * as z from '../../host/zod.ts';
import { type SigningKey, verifySignature } from '../keys.ts';

const Name = z.string().min(1).max(32);
const DidKey = z.string().regex(/^did:key:z[1-9A-HJ-NP-Za-km-z]{1,247}$/, 'not a did:key');

/** 64 bytes have one spelling only. A second would give the same operation a second CID. */
const Signature = z.string().regex(/^[\w-]{85}[AQgw]$/, 'not a signature in base64url');

const Update = z.strictObject({
  type: z.literal('plc_operation'),
  rotationKeys: z.array(DidKey).min(1).max(5),
  verificationMethods: z.record(Name, DidKey),
  alsoKnownAs: z.array(z.string()),
  services: z.record(Name, z.strictObject({ type: z.string(), endpoint: z.string() })),
  prev: z.string().nullable(),
  sig: Signature,
});
export type Update = z.infer<typeof Update>;

const Tombstone = z.strictObject({ type: z.literal('plc_tombstone'), prev: z.string(), sig: Signature });

export const Operation = z.discriminatedUnion('type', [Update, Tombstone]);
export type Operation = z.infer<typeof Operation>;

export async function signOperation<Unsigned extends object>(
  unsigned: Unsigned,
  key: SigningKey,
): Promise<Unsigned & { sig: string }> {
  return { ...unsigned, sig: Buffer.from(await key.sign(encode(unsigned))).toString('base64url') };
}

/** The place in `keys` of the one that signed. An earlier place outranks a later one. */
export async function signerRank(operation: Operation, keys: readonly string[]): Promise<number | undefined> {
  const { sig, ...unsigned } = operation;
  for (const [rank, key] of keys.entries()) {
    if (await verifySignature(key, encode(unsigned), Buffer.from(sig, 'base64url'))) return rank;
  }
  return undefined;
}

export function didOf(genesis: Operation): string {
  return `did:plc:${toBase32(sha256(encode(genesis))).slice(0, 24)}`;
}

export function documentOf(did: string, { alsoKnownAs, verificationMethods, services }: Update): object {
  return {
    '@context': ['https://www.w3.org/ns/did/v1', 'https://w3id.org/security/multikey/v1'],
    id: did,
    alsoKnownAs,
    verificationMethod: Object.entries(verificationMethods).map(([name, key]) => ({
      id: `${did}#${name}`,
      type: 'Multikey',
      controller: did,
      publicKeyMultibase: key.slice('did:key:'.length),
    })),
    service: Object.entries(services).map(([name, { type, endpoint }]) => ({
      id: `#${name}`,
      type,
      serviceEndpoint: endpoint,
    })),
  };
}

import { randomBytes } from 'node:crypto';
import {
  P256PublicKey,
  parseDidKey,
  type PublicKey,
  Secp256k1PrivateKey,
  Secp256k1PublicKey,
} from '@atcute/crypto';
import { TenderError } from '../host/errors.ts';
import { Cache } from './cache.ts';

export interface SigningKey {
  /** The public half, as a did:key. */
  did: string;
  /** A compact, low-S signature over the SHA-256 of `data`. */
  sign(data: Uint8Array): Promise<Uint8Array>;
}

/** Both curves give a did:key of this length. Base58 takes quadratic time, so check before decoding. */
const DID_KEY_LENGTH = 57;
const SIGNATURE_BYTES = 64;

const publicKeys = new Cache<PublicKey>(1024);

/** A secp256k1 private key, in hex. All but one in 2^128 strings of 32 bytes are one. */
export function generateSecret(): string {
  return randomBytes(32).toString('hex');
}

export async function importKey(secret: string): Promise<SigningKey> {
  if (!/^[0-9a-f]{64}$/.test(secret)) {
    throw new TenderError('InvalidKey', 'a signing key must be 64 hex digits');
  }
  const key = await Secp256k1PrivateKey.importRaw(Buffer.from(secret, 'hex'));
  return { did: await key.exportPublicKey('did'), sign: (data) => key.sign(data) };
}

/** Takes secp256k1 and P-256 keys, and low-S signatures only. Anything malformed is simply false. */
export async function verifySignature(
  didKey: string,
  data: Uint8Array,
  signature: Uint8Array,
): Promise<boolean> {
  if (signature.length !== SIGNATURE_BYTES) return false;
  const key = await publicKey(didKey);
  return key !== undefined && key.verify(signature, data);
}

/** Whether this names a key that `verifySignature` can use. */
export async function isSupportedKey(didKey: string): Promise<boolean> {
  return (await publicKey(didKey)) !== undefined;
}

async function publicKey(didKey: string): Promise<PublicKey | undefined> {
  if (didKey.length !== DID_KEY_LENGTH) return undefined;
  const known = publicKeys.get(didKey);
  if (known) return known;
  try {
    const { type, publicKeyBytes } = parseDidKey(didKey);
    const key = await (type === 'p256' ? P256PublicKey : Secp256k1PublicKey).importRaw(publicKeyBytes);
    publicKeys.set(didKey, key);
    return key;
  } catch {
    return undefined;
  }
}

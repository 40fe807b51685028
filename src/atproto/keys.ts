import { createECDH } from 'node:crypto';
import {
  P256PrivateKey,
  P256PublicKey,
  parseDidKey,
  type PublicKey,
  Secp256k1PrivateKey,
  Secp256k1PublicKey,
} from '@atcute/crypto';
import { TenderError } from '../host/errors.ts';
import { Lru } from '../host/lru.ts';

export interface SigningKey {
  /** The public half, as a did:key. */
  did: string;
  /** What a JWT calls its signatures. */
  alg: string;
  /** A compact, low-S signature over the SHA-256 of `data`. */
  sign(data: Uint8Array): Promise<Uint8Array>;
}

/** Both curves give a did:key of this length. Base58 takes quadratic time, so check before decoding. */
const DID_KEY_LENGTH = 57;
const SIGNATURE_BYTES = 64;

const publicKeys = new Lru<PublicKey>(1024);

/** OpenSSL is many times quicker with P-256, but secp256k1 is what every peer is known to take. */
type Curve = 'secp256k1' | 'prime256v1';

/** A private key, as its curve and its scalar in hex. */
export function generateSecret(curve: Curve = 'secp256k1'): string {
  const pair = createECDH(curve);
  pair.generateKeys();
  return `${curve}:${pair.getPrivateKey('hex').padStart(64, '0')}`;
}

export async function importKey(secret: string): Promise<SigningKey> {
  const [, curve, scalar] = /^(secp256k1|prime256v1):([0-9a-f]{64})$/.exec(secret) ?? [];
  if (!scalar) throw new TenderError('InvalidKey', 'a signing key must be a curve and 64 hex digits');
  const kind = curve === 'secp256k1' ? Secp256k1PrivateKey : P256PrivateKey;
  const key = await kind.importRaw(Buffer.from(scalar, 'hex'));
  return { did: await key.exportPublicKey('did'), alg: key.jwtAlg, sign: (data) => key.sign(data) };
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

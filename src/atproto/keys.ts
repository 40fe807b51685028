import { createECDH, ECDH } from 'node:crypto';
import {
  P256PrivateKey,
  P256PublicKey,
  parseDidKey,
  type PublicKey,
  Secp256k1PrivateKey,
  Secp256k1PublicKey,
} from '@atcute/crypto';
import { fromBase58Btc, toBase58Btc } from '@atcute/multibase';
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

/** The types that DID documents had before Multikey. Each has its curve, and the multicodec that a did:key begins with. */
const LEGACY_TYPES = new Map<unknown, [Curve, string]>([
  ['EcdsaSecp256k1VerificationKey2019', ['secp256k1', 'e701']],
  ['EcdsaSecp256r1VerificationKey2019', ['prime256v1', '8024']],
]);

/** The did:key of a bare point on a curve. Undefined if `type` is not such a key's, or if it is malformed. */
export function didKeyOfLegacy(type: unknown, multibase: string): string | undefined {
  const [curve, codec] = LEGACY_TYPES.get(type) ?? [];
  if (!curve || !/^z\w{1,90}$/.test(multibase)) return undefined;
  try {
    const point = ECDH.convertKey(fromBase58Btc(multibase.slice(1)), curve, undefined, 'hex', 'compressed');
    return `did:key:z${toBase58Btc(Buffer.from(`${codec}${point}`, 'hex'))}`;
  } catch {
    return undefined;
  }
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

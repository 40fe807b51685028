// In place of src/atproto/keys.ts. A signature is a hash of the key and the data, so one by another key, or over
// other data, still fails.
import { createHash } from 'node:crypto';

const signatureOf = (did, data) => createHash('sha512').update(did).update(data).digest();

export function keyOf(secret) {
  const digits = createHash('sha256').update(secret).digest('hex').replaceAll('0', 'z');
  const did = `did:key:zQ3s${digits.slice(0, 45)}`;
  return { did, alg: 'ES256K', sign: async (data) => signatureOf(did, data) };
}

export const verifySignature = async (did, data, signature) => signatureOf(did, data).equals(signature);
export const isSupportedKey = async (did) => did.startsWith('did:key:zQ3s');
export const didKeyOfLegacy = () => undefined;

import { P256PrivateKeyExportable } from '@atcute/crypto';
import { expect, test } from 'vitest';
import { generateSecret, importKey, verifySignature } from './keys.ts';

const data = Buffer.from('hello');
const K256_ORDER = 0xfffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141n;

test('a signature holds for its own key and data only', async () => {
  const [key, other] = [await importKey(generateSecret()), await importKey(generateSecret())];
  const signature = await key.sign(data);
  expect(await verifySignature(key.did, data, signature)).toBe(true);
  expect(await verifySignature(other.did, data, signature)).toBe(false);
  expect(await verifySignature(key.did, Buffer.from('hellO'), signature)).toBe(false);
});

test('P-256 signatures verify', async () => {
  const key = await P256PrivateKeyExportable.createKeypair();
  expect(await verifySignature(await key.exportPublicKey('did'), data, await key.sign(data))).toBe(true);
});

test('the high-S twin of a signature is refused', async () => {
  const key = await importKey(generateSecret());
  const hex = Buffer.from(await key.sign(data)).toString('hex');
  const twin = hex.slice(0, 64) + (K256_ORDER - BigInt(`0x${hex.slice(64)}`)).toString(16);
  expect(await verifySignature(key.did, data, Buffer.from(twin, 'hex'))).toBe(false);
});

test('malformed keys and signatures are false, not errors', async () => {
  const key = await importKey(generateSecret());
  for (const did of ['', 'did:key:z', `did:key:z${'0'.repeat(48)}`, `did:key:zQ3s${'z'.repeat(45)}`]) {
    expect(await verifySignature(did, data, await key.sign(data))).toBe(false);
  }
  for (const length of [0, 63, 64, 65]) {
    expect(await verifySignature(key.did, data, new Uint8Array(length))).toBe(false);
  }
});

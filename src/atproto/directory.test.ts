import { createECDH } from 'node:crypto';
import { toBase58Btc } from '@atcute/multibase';
import { expect, test, vi } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { MINUTE } from '../host/clock.ts';
import { Directory } from './directory.ts';
import { generateSecret, importKey } from './keys.ts';

const did = `did:plc:${'a'.repeat(24)}`;

function directoryAnswering(status, document) {
  const request = vi.fn(async () => ({ status, body: Buffer.from(JSON.stringify(document)) }));
  const clock = new FakeClock();
  return {
    request,
    clock,
    directory: new Directory({ http: { request }, clock, plcUrl: 'http://plc.test' }),
  };
}

test('keys and services are found by short or full id', async () => {
  const { directory } = directoryAnswering(200, {
    id: did,
    verificationMethod: [
      { id: '#other', publicKeyMultibase: 'zA' },
      { id: `${did}#atproto`, publicKeyMultibase: 'zB' },
    ],
    service: [{ id: '#atproto_pds', serviceEndpoint: 'https://pds.test' }],
  });
  expect(await directory.keys(did)).toEqual(['did:key:zA', 'did:key:zB']);
  expect(await directory.signingKey(did)).toBe('did:key:zB');
  expect(await directory.service(did, 'atproto_pds')).toBe('https://pds.test');
  expect(await directory.service(did, '#other')).toBeUndefined();
});

test('lookups are shared and remembered for five minutes, unless a fresh one is wanted', async () => {
  const { directory, request, clock } = directoryAnswering(200, { id: did });
  await Promise.all([directory.resolve(did), directory.resolve(did)]);
  await clock.advance(5 * MINUTE - 1);
  await directory.resolve(did);
  expect(request).toHaveBeenCalledTimes(1);
  await clock.advance(1);
  await directory.resolve(did);
  await directory.resolve(did, { fresh: true });
  expect(request).toHaveBeenCalledTimes(3);
});

test('a did:web is read from its host', async () => {
  const { directory, request } = directoryAnswering(200, { id: 'did:web:shop.test' });
  expect(await directory.resolve('did:web:shop.test')).toBeDefined();
  expect(String(request.mock.calls[0][0])).toBe('https://shop.test/.well-known/did.json');
});

test('only a definite answer makes a DID absent', async () => {
  expect(await directoryAnswering(404, {}).directory.resolve(did)).toBeUndefined();
  expect(await directoryAnswering(410, {}).directory.resolve(did)).toBeUndefined();
  await expect(directoryAnswering(503, {}).directory.resolve(did)).rejects.toThrow('503');
  await expect(directoryAnswering(200, { id: 'did:web:b.test' }).directory.resolve(did)).rejects.toThrow(
    'not its',
  );
});

test.each([
  ['secp256k1', 'EcdsaSecp256k1VerificationKey2019'],
  ['prime256v1', 'EcdsaSecp256r1VerificationKey2019'],
])('a %s key in the form from before Multikey is read', async (curve, type) => {
  const [secret, pair] = [generateSecret(curve), createECDH(curve)];
  pair.setPrivateKey(secret.split(':')[1], 'hex');
  const verificationMethod = [
    { id: '#atproto', type, publicKeyMultibase: `z${toBase58Btc(pair.getPublicKey())}` },
  ];
  const { directory } = directoryAnswering(200, { id: did, verificationMethod });
  expect(await directory.signingKey(did)).toBe((await importKey(secret)).did);
});

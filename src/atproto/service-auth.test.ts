import { expect, test } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { writeJwt } from './jwt.ts';
import { generateSecret, importKey } from './keys.ts';
import { signServiceToken, verifyServiceToken } from './service-auth.ts';

const NOW = 1_800_000_000;
const key = await importKey(generateSecret());
const other = await importKey(generateSecret());
const claims = { iss: 'did:web:caller.test', aud: 'did:web:us.test', lxm: 'com.example.call', exp: NOW + 60 };
const refusal = { status: 401, reason: 'Unauthorized' };

function verify(token, signingKey = async () => key.did) {
  const parts = { directory: { signingKey }, clock: new FakeClock(NOW * 1000) };
  return verifyServiceToken(parts, token && `Bearer ${token}`, { audiences: [claims.aud], lxm: claims.lxm });
}

test.each([{}, { exp: NOW - 5 }, { iat: NOW + 30 }])('a token with %j is good, and again', async (change) => {
  const token = await signServiceToken(key, { ...claims, ...change });
  expect([await verify(token), await verify(token)]).toEqual([claims.iss, claims.iss]);
});

test.each([
  { exp: NOW - 6 },
  { exp: undefined },
  { iat: NOW + 31 },
  { aud: 'did:web:them.test' },
  { lxm: 'com.example.other' },
  { lxm: undefined },
])('a token with %o is refused', async (change) => {
  await expect(verify(await signServiceToken(key, { ...claims, ...change }))).rejects.toMatchObject(refusal);
});

test('missing, garbled, forged and mistyped tokens are refused', async () => {
  for (const token of [
    undefined,
    'a.b.c',
    await signServiceToken(other, claims),
    await writeJwt({ alg: 'none' }, claims, key.sign),
    await writeJwt({ alg: 'ES256K', typ: 'at+jwt' }, claims, key.sign),
  ]) {
    await expect(verify(token)).rejects.toMatchObject(refusal);
  }
});

test('a new key is picked up at once, and an old one stops working', async () => {
  const token = await signServiceToken(key, claims);
  expect(await verify(token, async (_, { fresh }) => (fresh ? key : other).did)).toBe(claims.iss);
  await expect(verify(token, async () => other.did)).rejects.toMatchObject(refusal);
});

test('an issuer that cannot be looked up gets 503, so that it tries again', async () => {
  const failing = () => Promise.reject(new Error('down'));
  await expect(verify(await signServiceToken(key, claims), failing)).rejects.toMatchObject({ status: 503 });
});

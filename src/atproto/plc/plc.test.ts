import { expect, test } from 'vitest';
import { FakeClock } from '../../../test/support/clock.ts';
import { log } from '../../../test/support/log.ts';
import { loopbackHttp, serve } from '../../../test/support/network.ts';
import { scratch } from '../../../test/support/scratch.ts';
import { HOUR } from '../../host/clock.ts';
import { generateSecret, importKey } from '../keys.ts';
import { recordCid } from '../records.ts';
import { didOf, signOperation } from './operation.ts';
import { createPlc } from './plc.ts';

const [high, low, stranger] = await Promise.all([1, 2, 3].map(() => importKey(generateSecret())));

function update(previous, key, change = {}) {
  const unsigned = {
    type: 'plc_operation',
    rotationKeys: [high.did, low.did],
    verificationMethods: { atproto: low.did },
    alsoKnownAs: [],
    services: {},
    prev: previous && recordCid(previous),
  };
  return signOperation({ ...unsigned, ...change }, key);
}

async function start(options = {}) {
  const [dir, clock, http] = [scratch(), new FakeClock(), loopbackHttp()];
  const plc = await serve(() => createPlc({ dir, clock, log, ...options }));
  const genesis = await update(null, low);
  const did = didOf(genesis);
  const post = async (operation, to = did) =>
    (await http.request(`${plc.url}/${to}`, { method: 'POST', body: JSON.stringify(operation) })).status;
  const get = async (path = '') => JSON.parse((await http.request(`${plc.url}/${did}${path}`)).body);
  await post(genesis);
  return { plc, clock, did, genesis, post, get };
}

test('a document follows its operations, across a restart', async () => {
  const { plc, did, genesis, post, get } = await start();
  const next = await update(genesis, low, { alsoKnownAs: ['at://a.test'] });
  expect([await post(next), await post(next)]).toEqual([200, 200]);
  await plc.stop();
  await plc.start();
  expect(await get()).toMatchObject({
    id: did,
    alsoKnownAs: ['at://a.test'],
    verificationMethod: [{ id: `${did}#atproto`, publicKeyMultibase: low.did.slice(8) }],
  });
  expect(await get('/data')).toMatchObject({ did, rotationKeys: [high.did, low.did] });
  expect(await get('/log')).toEqual([genesis, next]);
  expect(await get('/log/last')).toEqual(next);
});

test('a genesis must be self-signed and hash to its DID', async () => {
  const { post } = await start();
  const forged = await update(null, stranger);
  expect(await post(forged, didOf(forged))).toBe(400);
  expect(await post(await update(null, low), `did:plc:${'a'.repeat(24)}`)).toBe(400);
});

test('bad updates are refused', async () => {
  const { genesis, post, get } = await start();
  const good = await update(genesis, low);
  for (const operation of [
    await update(genesis, stranger, { rotationKeys: [stranger.did] }),
    await update(null, high),
    await update(good, low),
    await update(genesis, low, { rotationKeys: [] }),
    await update(genesis, low, { rotationKeys: [low.did, low.did] }),
    await update(genesis, low, { rotationKeys: ['did:key:zzz'] }),
    await update(genesis, low, { alsoKnownAs: ['x'.repeat(8000)] }),
    await update(genesis, low, { extra: true }),
    { ...good, alsoKnownAs: ['at://changed.test'] },
    { ...good, sig: `${good.sig}==` },
  ]) {
    expect(await post(operation)).toBe(400);
  }
  expect(await get('/log')).toEqual([genesis]);
});

test('of two updates that race, one stands', async () => {
  const { genesis, post } = await start();
  const rivals = [await update(genesis, low), await update(genesis, low, { alsoKnownAs: ['at://b.test'] })];
  expect((await Promise.all(rivals.map((rival) => post(rival)))).toSorted()).toEqual([200, 400]);
});

test.each([
  [72 * HOUR, 200, [false, true, false]],
  [72 * HOUR + 1, 400, [false, false]],
])('a higher key that overrules a takeover after %i ms gets %i', async (wait, status, nullified) => {
  const { clock, genesis, post, get } = await start();
  await clock.advance(HOUR);
  await post(await update(genesis, low, { rotationKeys: [stranger.did] }));
  await clock.advance(wait);
  expect(await post(await update(genesis, high))).toBe(status);
  expect((await get('/log/audit')).map((entry) => entry.nullified)).toEqual(nullified);
});

test('a tombstone ends a DID', async () => {
  const { genesis, post, get } = await start();
  const tombstone = await signOperation({ type: 'plc_tombstone', prev: recordCid(genesis) }, high);
  expect(await post(tombstone)).toBe(200);
  expect(await get()).toMatchObject({ error: 'Gone' });
  expect(await post(await update(tombstone, high))).toBe(400);
});

test('with registrars, nobody else can register a DID, even by listing one of their keys', async () => {
  const { post, get } = await start({ registrars: async () => [low.did] });
  expect(await get('/log')).toHaveLength(1);
  const foreign = await update(null, stranger, { rotationKeys: [low.did, stranger.did] });
  expect(await post(foreign, didOf(foreign))).toBe(403);
});

test('updates are rationed, and forged ones spend nothing', async () => {
  const { genesis, post, clock } = await start({ rationed: true });
  expect(await post(await update(genesis, stranger))).toBe(400);
  let last = genesis;
  for (let count = 0; count < 30; count++) expect(await post((last = await update(last, low)))).toBe(200);
  const next = await update(last, low);
  expect(await post(next)).toBe(429);
  await clock.advance(HOUR / 30);
  expect(await post(next)).toBe(200);
});

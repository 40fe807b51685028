import { expect, test } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { startNetwork } from '../../test/support/network.ts';
import { HOUR, MINUTE } from '../host/clock.ts';
import { createAccount, signIn } from './account.ts';
import { atUri } from './records.ts';
import { verifyServiceToken } from './service-auth.ts';

const NOTE = 'com.example.note';

test('a lost DID is found again by handle', async () => {
  const { http, pdsUrl, inviteCode, newCredentials } = await startNetwork();
  const { did, handle, password } = await newCredentials();
  await expect(createAccount(http, pdsUrl, { handle, password, inviteCode })).rejects.toMatchObject({
    reason: 'HandleNotAvailable',
  });
  expect(await signIn(http, pdsUrl, handle, password)).toBe(did);
  await expect(signIn(http, pdsUrl, handle, 'wrong')).rejects.toMatchObject({ status: 401 });
});

test('a batch is written whole or not at all', async () => {
  const { repos, newAccount } = await startNetwork();
  const account = await newAccount();
  const create = (rkey) => ({ action: 'create', collection: NOTE, rkey, value: {} });
  await account.write([create('a')]);
  await expect(account.write([create('b'), create('a')])).rejects.toMatchObject({ reason: 'RecordExists' });
  await expect(account.write([create('b'), create('b')])).rejects.toMatchObject({ reason: 'InvalidRequest' });
  expect(await repos.get(atUri(account.did, NOTE, 'b'))).toBeUndefined();
  await account.remove(NOTE, 'a');
  await account.remove(NOTE, 'a');
  expect(await repos.list(account.did, NOTE)).toEqual([]);
});

test('writes go on when the access token, the refresh token or the secret behind them is gone', async () => {
  const clock = new FakeClock();
  const { repos, newAccount, pds, vault } = await startNetwork({ clock });
  const account = await newAccount();
  await account.put(NOTE, 'a', {});
  await clock.advance(3 * HOUR);
  await account.put(NOTE, 'b', {});
  await clock.advance(1000 * HOUR);
  await account.put(NOTE, 'c', {});
  await pds.stop();
  vault.delete('jwt-secret');
  await pds.start();
  await account.put(NOTE, 'd', {});
  expect(await repos.list(account.did, NOTE)).toHaveLength(4);
});

test('a service token verifies, and is reused until its last minute', async () => {
  const clock = new FakeClock();
  const network = await startNetwork({ clock });
  const account = await network.newAccount();
  const [aud, lxm] = ['did:web:shop.test#market', 'com.example.call'];
  const token = await account.serviceToken(aud, lxm);
  await clock.advance(4 * MINUTE - 1);
  expect(await account.serviceToken(aud, lxm)).toBe(token);
  expect(await verifyServiceToken(network, `Bearer ${token}`, { audiences: [aud], lxm })).toBe(account.did);
  await clock.advance(1);
  expect(await account.serviceToken(aud, lxm)).not.toBe(token);
});

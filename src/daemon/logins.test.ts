import { expect, onTestFinished, test, vi } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { beginOutage } from '../../test/support/outage.ts';
import { scratch } from '../../test/support/scratch.ts';
import { Account } from '../atproto/account.ts';
import { passwordCredential } from '../atproto/session/credential.ts';
import { MINUTE } from '../host/clock.ts';
import { LocalVault } from '../vault/local-vault.ts';
import { Logins } from './logins.ts';

const me = { did: 'did:web:me.test', signingKey: 'key', password: 'right' };

/** A PDS whose refresh tokens are single-use, and a home that can be restarted. */
function start() {
  const clock = new FakeClock();
  const pds = { calls: [], password: 'right', serial: 0, access: '', refresh: '' };
  async function request(url, { headers, body }) {
    const method = new URL(url).pathname.split('.').at(-1);
    const token = headers.authorization?.slice('Bearer '.length);
    const answer = (status, said) => ({ status, headers: {}, body: Buffer.from(JSON.stringify(said)) });
    pds.calls.push(method);
    if (method === 'createSession' && JSON.parse(body).password !== pds.password)
      return answer(401, { error: 'AuthenticationRequired', message: 'wrong password' });
    if (method !== 'createSession' && token !== (method === 'refreshSession' ? pds.refresh : pds.access))
      return answer(400, { error: 'ExpiredToken' });
    if (!method.endsWith('Session')) return answer(200, {});
    Object.assign(pds, { access: `a${++pds.serial}`, refresh: `r${pds.serial}` });
    return answer(200, { did: me.did, accessJwt: pds.access, refreshJwt: pds.refresh });
  }
  const vault = new LocalVault(scratch());
  onTestFinished(() => vault.close());
  const secrets = vault.workspace('default');
  const restart = () => new Logins(clock, { workspace: () => secrets });
  const open = async (logins, as = me) =>
    new Account({
      http: { request },
      pdsUrl: 'https://pds.test',
      clock,
      session: await logins.sessionOf(as),
    });
  const count = (method) => pds.calls.filter((each) => each === method).length;
  return { clock, pds, secrets, restart, open, count };
}

const write = (account) => account.put('com.example.note', 'a', {});

test('services share one session, which a restart keeps', async () => {
  const { pds, restart, open, count } = start();
  const logins = restart();
  const accounts = await Promise.all([open(logins), open(logins), open(logins)]);
  await Promise.all(accounts.map(write));
  pds.access = 'expired';
  await Promise.all(accounts.map(write));
  expect(count('refreshSession')).toBe(1);
  pds.access = 'expired';
  await write(await open(restart()));
  expect([count('createSession'), count('refreshSession')]).toEqual([1, 2]);
});

test('replicas that share a vault use each refresh token once', async () => {
  const { pds, restart, open, count } = start();
  const one = await open(restart());
  await write(one);
  const other = await open(restart());
  for (const [first, second] of [
    [one, other],
    [other, one],
  ]) {
    pds.access = 'expired';
    await write(first);
    await write(second);
  }
  expect([count('createSession'), count('refreshSession')]).toEqual([1, 2]);
});

test('a DID alone does not lead to its session', async () => {
  const { restart, open } = start();
  const logins = restart();
  await write(await open(logins));
  const other = await open(logins, { did: me.did, signingKey: 'another' });
  await expect(write(other)).rejects.toMatchObject({ reason: 'SignedOut' });
});

test('a rotated token that cannot be stored is neither used nor lost', async () => {
  const { pds, secrets, restart, open, count } = start();
  const account = await open(restart());
  await write(account);
  pds.access = 'expired';
  const put = vi.spyOn(secrets, 'put').mockRejectedValue(new Error('the disk is full'));
  await expect(write(account)).rejects.toThrow('the disk is full');
  await expect(write(account)).rejects.toThrow('the disk is full');
  expect(pds.calls.at(-1)).toBe('refreshSession');
  put.mockRestore();
  await write(account);
  await write(await open(restart()));
  expect([count('createSession'), count('refreshSession')]).toEqual([1, 1]);
});

test('a revoked password is tried once in 15 minutes, restarts or not, and a new one works at once', async () => {
  const { clock, pds, restart, open, count } = start();
  await write(await open(restart()));
  Object.assign(pds, { password: 'new', access: 'revoked', refresh: 'revoked' });
  const expired = { reason: 'SignInExpired', next: `Sign in again: tender login ${me.did} --app-password` };
  await expect(write(await open(restart()))).rejects.toMatchObject(expired);
  const account = await open(restart());
  expect(account.obstacle()).toMatchObject(expired);
  await expect(write(account)).rejects.toMatchObject(expired);
  expect(count('createSession')).toBe(2);
  await clock.advance(15 * MINUTE);
  await expect(write(account)).rejects.toMatchObject(expired);
  expect(count('createSession')).toBe(3);

  await account.session.replace(passwordCredential('new'));
  expect(account.obstacle()).toBeUndefined();
  await write(account);
});

test('heartbeats that overlap are sent once', async () => {
  const { restart, open, count } = start();
  const account = await open(restart());
  await Promise.all([1, 2, 3].map(() => account.put('com.example.beat', 'self', {}, 'heartbeat')));
  expect(count('putRecord')).toBe(1);
});

test('no refresh token is spent while the vault is away, and one rotated just before is stored when it is back', async () => {
  const { clock, pds, secrets, restart, open, count } = start();
  const account = await open(restart());
  await write(account);
  pds.access = 'expired';
  const end = beginOutage(secrets.health, clock);
  const [get, put] = ['get', 'put'].map((name) =>
    vi.spyOn(secrets, name).mockRejectedValue(secrets.health.outage),
  );
  await expect(write(account)).rejects.toMatchObject({ reason: 'VaultSealed' });
  expect(count('refreshSession')).toBe(0);
  get.mockRestore();
  await expect(write(account)).rejects.toMatchObject({ reason: 'VaultSealed' });
  put.mockRestore();
  end();
  await expect.poll(async () => secrets.get((await secrets.list())[0])).toContain(`"${pds.refresh}"`);
});

import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { FakeClock } from '../../../test/support/clock.ts';
import { startNetwork } from '../../../test/support/network.ts';
import { MINUTE, SECOND } from '../../host/clock.ts';
import { hashOf } from '../../kinds/invitation-code.ts';
import { INVITATION_METHODS as METHODS } from '../../kinds/invitation.ts';
import { NSID } from '../../market/nsid.ts';
import { Database } from '../../store/database.ts';
import { atUri } from '../records.ts';
import { procedure, query } from '../xrpc.ts';
import { Committer } from './committer.ts';

const token = () => randomBytes(24).toString('hex');
const refused = (reason) => expect.objectContaining({ reason });

async function start(quota?) {
  const network = await startNetwork({ clock: new FakeClock(), quota });
  const { http, pdsUrl, repos } = network;
  const redeem = (secret, password = token()) =>
    procedure(http, pdsUrl, METHODS.redeem, { secret, password });

  async function signIn({ did, password }) {
    const body = { identifier: did, password };
    const { accessJwt } = await procedure(http, pdsUrl, 'com.atproto.server.createSession', body);
    const call = (method, input) => procedure(http, pdsUrl, method, input, { token: accessJwt });
    async function invite(label?) {
      const secret = token();
      await call(METHODS.create, { hash: hashOf(secret), label, seconds: 60, market: 'addresses' });
      return secret;
    }
    return {
      did,
      password,
      accessJwt,
      call,
      invite,
      async bringIn(label?) {
        const [secret, theirs] = [await invite(label), token()];
        return { ...(await signIn({ ...(await redeem(secret, theirs)), password: theirs })), secret };
      },
      put: (collection, record = {}, rkey = token()) =>
        call('com.atproto.repo.putRecord', { repo: did, collection, rkey, record }),
      remove: (collection, rkey) => call('com.atproto.repo.deleteRecord', { repo: did, collection, rkey }),
      states: async () =>
        (await query(http, pdsUrl, METHODS.list, {}, { token: accessJwt })).items.map(
          ({ label, state }) => `${label} ${state}`,
        ),
    };
  }

  return {
    ...network,
    redeem,
    operator: await signIn(await network.newCredentials()),
    vouches: async (from, to) => (await repos.get(atUri(from.did, NSID.vouch, to.did))) !== undefined,
    accounts: async () => (await query(http, pdsUrl, 'com.atproto.sync.listRepos')).repos.length,
  };
}

test('of many who race for a code, one gets an account and trust in both directions', async () => {
  const { operator, redeem, vouches, accounts, dir } = await start();
  const secret = await operator.invite('ann');
  const tries = await Promise.allSettled(Array.from({ length: 8 }, () => redeem(secret)));
  const [friend, ...others] = tries.flatMap(({ value }) => value ?? []);
  expect(others).toEqual([]);
  expect(tries.flatMap(({ reason }) => reason?.reason ?? [])).toEqual(Array(7).fill('InvitationUsed'));
  expect(friend).toMatchObject({ inviter: operator.did, market: 'addresses' });
  expect([await vouches(operator, friend), await vouches(friend, operator)]).toEqual([true, true]);
  expect([await accounts(), await operator.states()]).toEqual([2, ['ann Joined']]);
  for (const file of readdirSync(join(dir, 'pds')))
    expect(readFileSync(join(dir, 'pds', file), 'latin1')).not.toContain(secret);
});

test('a join that was cut short is finished by that friend alone, even once the code has expired', async () => {
  const { operator, redeem, vouches, clock, plc, pds } = await start();
  const [secret, password] = [await operator.invite('ann'), token()];
  await plc.stop();
  await expect(redeem(secret, password)).rejects.toEqual(refused('UpstreamFailure'));
  expect(await operator.states()).toEqual(['ann Open']);

  await plc.start();
  const commit = vi.spyOn(Committer.prototype, 'commit').mockRejectedValueOnce(new Error('the disk is full'));
  onTestFinished(() => commit.mockRestore());
  await expect(redeem(secret, password)).rejects.toEqual(refused('InternalError'));
  await pds.stop();
  await clock.advance(2 * MINUTE);
  await pds.start();
  await expect(redeem(secret)).rejects.toEqual(refused('InvitationUsed'));
  const friend = await redeem(secret, password);
  expect([await vouches(operator, friend), await vouches(friend, operator)]).toEqual([true, true]);

  await operator.remove(NSID.vouch, friend.did);
  expect(await redeem(secret, password)).toEqual(friend);
  expect(await vouches(operator, friend)).toBe(false);
});

test('a code that is expired, revoked or unknown makes no account', async () => {
  const { operator, redeem, clock, accounts } = await start();
  const [late, revoked] = [await operator.invite('ann'), await operator.invite('bo')];
  await operator.call(METHODS.revoke, { which: 'bo' });
  await expect(redeem(revoked)).rejects.toEqual(refused('InvitationRevoked'));
  await clock.advance(MINUTE - 1);
  expect(await operator.states()).toEqual(['ann Open', 'bo Revoked']);
  await clock.advance(1);
  await expect(redeem(late)).rejects.toEqual(refused('InvitationExpired'));
  await expect(redeem(hashOf(late))).rejects.toEqual(refused('InvalidInviteCode'));
  expect(await accounts()).toBe(1);
});

test('a revocation that comes while the account is being made wins', async () => {
  const { operator, redeem, accounts } = await start();
  const secret = await operator.invite('ann');
  const { create } = Committer.prototype;
  const spy = vi.spyOn(Committer.prototype, 'create').mockImplementationOnce(async function (...args) {
    await operator.call(METHODS.revoke, { which: 'ann' });
    return create.apply(this, args);
  });
  onTestFinished(() => spy.mockRestore());
  await expect(redeem(secret)).rejects.toEqual(refused('InvitationRevoked'));
  expect(await accounts()).toBe(1);
});

test('a member invites in its own name, within a cap, and has a say over its own invitations only', async () => {
  const { operator, vouches } = await start();
  const seller = await operator.bringIn('seller');
  const friend = await seller.bringIn('ann');
  expect([await vouches(seller, friend), await vouches(operator, friend)]).toEqual([true, false]);
  expect(await seller.states()).toEqual(['ann Joined']);
  expect(await operator.states()).toEqual(['seller Joined', 'ann Joined']);
  await expect(friend.call(METHODS.removeMember, { which: seller.did })).rejects.toEqual(refused('NotFound'));
  await expect(seller.call(METHODS.revoke, { which: 'ann' })).rejects.toEqual(refused('InvitationUsed'));

  await Promise.all(Array.from({ length: 19 }, (_, n) => seller.invite(`friend ${n}`)));
  await expect(seller.invite()).rejects.toEqual(refused('TooManyInvitations'));
  await seller.call(METHODS.revoke, { which: 'friend 3' });
  await seller.invite('friend 4');
  await expect(seller.call(METHODS.revoke, { which: 'friend 4' })).rejects.toEqual(refused('Ambiguous'));
});

test('a removed member loses its vouch and its codes, and can only end contracts', async () => {
  const { operator, redeem, vouches, pds } = await start();
  const friend = await operator.bringIn('ann');
  const secret = await friend.invite();
  await operator.call(METHODS.removeMember, { which: 'ann' });
  await expect(friend.put(NSID.rfp)).rejects.toEqual(refused('MemberRemoved'));
  await pds.stop();
  await pds.start();
  expect(await vouches(operator, friend)).toBe(false);
  await expect(redeem(secret)).rejects.toEqual(refused('InvitationRevoked'));
  await expect(redeem(friend.secret, friend.password)).rejects.toEqual(refused('MemberRemoved'));
  await expect(friend.invite()).rejects.toEqual(refused('MemberRemoved'));
  await expect(friend.put(NSID.rfp)).rejects.toEqual(refused('MemberRemoved'));
  await friend.put(NSID.delete);
});

test('a database from before invitations opens whole, and its accounts can invite', async () => {
  const { operator, pds, dir, repos } = await start();
  const { uri } = await operator.put(NSID.rfp);
  await pds.stop();
  const db = new Database(join(dir, 'pds', 'pds.db'), ['', '']);
  await db.write(() => ['DROP TABLE invitations', 'PRAGMA user_version = 1'].forEach((sql) => db.run(sql)));
  db.close();
  await pds.start();
  expect(await repos.get(uri)).toBeDefined();
  await operator.bringIn();
});

test('writes beyond the quota are told when to come back, and hold up neither endings nor others', async () => {
  const { operator, http, pdsUrl, clock } = await start({ writesPerMinute: 6, bytes: 1e6 });
  const friend = await operator.bringIn();
  await friend.put(NSID.rfp, { text: 'x'.repeat(5 * 16_384) });
  const reply = await http.request(`${pdsUrl}/xrpc/com.atproto.repo.createRecord`, {
    method: 'POST',
    headers: { authorization: `Bearer ${friend.accessJwt}` },
    body: JSON.stringify({ repo: friend.did, collection: NSID.rfp, record: {} }),
  });
  expect([reply.status, reply.headers['retry-after']]).toEqual([429, '10']);
  await Promise.all([friend.put(NSID.delete), operator.put(NSID.rfp)]);
  await clock.advance(10 * SECOND);
  await friend.put(NSID.rfp);
});

test('a full repo takes endings, and takes more once something is deleted', async () => {
  const { operator, clock } = await start({ writesPerMinute: 100, bytes: 10_000 });
  await operator.put(NSID.rfp, { text: 'x'.repeat(9920) }, 'big');
  await expect(operator.put(NSID.rfp)).rejects.toEqual(refused('QuotaExceeded'));
  await operator.put(NSID.delete);
  await expect(operator.put(NSID.delete, { text: 'x'.repeat(1000) })).rejects.toEqual(
    refused('QuotaExceeded'),
  );
  await operator.remove(NSID.rfp, 'big');
  await clock.advance(10 * SECOND);
  await operator.put(NSID.rfp);
});

test('wrong passwords and codes are rationed', async () => {
  const { operator, http, pdsUrl, clock, redeem } = await start();
  const signIn = (password) =>
    procedure(http, pdsUrl, 'com.atproto.server.createSession', { identifier: operator.did, password });
  for (const guess of [signIn, redeem]) {
    const tries = await Promise.allSettled(Array.from({ length: 12 }, () => guess(token())));
    expect(tries.filter(({ reason }) => reason.status === 429)).toHaveLength(2);
  }
  await expect(signIn(operator.password)).rejects.toEqual(refused('RateLimitExceeded'));
  await clock.advance(6 * SECOND);
  await signIn(operator.password);
});

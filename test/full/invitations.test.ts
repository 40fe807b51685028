// From nothing but an invitation, on hosts behind NAT with homes of their own.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readCode, writeCode } from '../../src/kinds/invitation-code.ts';
import { qemuDriver } from '../../src/machines/qemu/driver.ts';
import { canRun } from '../support/guests.ts';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';
import { sharedCache } from '../support/kubernetes.ts';

const userOn = (host) => host.newUser({ env: sharedCache });

/** The words of the line that `tender invite` prints, without "tender". */
const invite = async (user, flags) => (await user.ok(`invite ${flags}`)).trim().split(' ').slice(1);
const states = async (user) =>
  (await user.json('invite list')).items.map(({ label, state }) => `${label} ${state}`);

async function expectFailure(user, args, code, message) {
  expect(await user.tender(args)).toMatchObject({
    code,
    stdout: '',
    stderr: expect.stringContaining(message),
  });
}

async function rentFrom(seller, renter) {
  writeFileSync(join(renter.cwd, 'token'), 'hush');
  await renter.ok('run --hold --name dev --secret /run/token=token');
  expect(await renter.ok('ssh dev -- uname -r')).toMatch(/-cloud-amd64\n$/);
  expect(await renter.ok('ssh dev -- cat /run/token')).toBe('hush');
  expect(seller.remains()).not.toEqual([]);
  await renter.ok('release dev');
  expect(seller.remains()).toEqual([]);
  await renter.ok('verify dev');
}

describe.runIf(canMakeHosts() && (await canRun(qemuDriver)))('an invitation', () => {
  test('sells one box to three friends, with one command each', async () => {
    const hosts = await makeHosts();
    const place = await hosts.host();
    const box = userOn(place);
    const [ann, bo, cy] = await Promise.all([1, 2, 3].map(async () => userOn(await hosts.hostBehindNat())));

    const first = await box.tender('invite --for ann');
    expect(first).toMatchObject({ code: 0, stdout: expect.stringMatching(/^tender join tender1\w+\n$/) });
    expect(first.stderr).toContain(`https://${place.address}:`);
    const [forBo, forCy] = [await invite(box, '--for bo'), await invite(box, '--for cy')];
    await Promise.all([ann.ok('join', { input: first.stdout }), bo.ok(forBo), cy.ok(forCy)]);
    expect(await states(box)).toEqual(['ann Joined', 'bo Joined', 'cy Joined']);
    for (const friend of [ann, bo, cy]) {
      const { items } = await friend.json('bidders');
      expect(items).toMatchObject([{ online: true, trusted: { holds: true }, trusting: { holds: true } }]);
    }
    await rentFrom(box, ann);

    await box.ok('invite remove bo');
    await expectFailure(bo, 'run -- true', 125, 'removed from the market');
    await bo.ok('down');
    await bo.tender('up');
    await expect.poll(async () => (await bo.tender('status')).stdout).toContain('the ingress does not admit');
  });

  test("lets a team's seller behind NAT bring in a renter, and changes nothing when it is of no use", async () => {
    const hosts = await makeHosts();
    const place = await hosts.host();
    const server = userOn(place);
    const [seller, ann] = [userOn(await hosts.hostBehindNat()), userOn(await hosts.hostBehindNat())];
    await server.ok('up --profile network');
    const forSeller = await invite(server, '--for seller');
    await seller.ok([...forSeller, '--profile', 'bidder']);
    const [brief, revoked] = [
      await invite(seller, '--for late --expires 1s'),
      await invite(seller, '--for bo'),
    ];
    await seller.ok('invite revoke bo');
    const forAnn = await invite(seller, '--for ann');

    const code = readCode(forAnn[1]);
    await expectFailure(ann, ['join', forAnn[1].slice(0, -2)], 2, 'mistyped');
    await ann.ok('up');
    const before = await ann.json('status');
    await expectFailure(ann, forSeller, 1, 'already been used');
    await expectFailure(ann, revoked, 1, 'revoked');
    await expectFailure(ann, brief, 1, 'expired at');
    await expectFailure(ann, ['join', writeCode({ ...code, pin: '00'.repeat(16) })], 1, 'is not the market');
    await expectFailure(
      ann,
      ['join', writeCode({ ...code, url: `https://${place.address}:9` })],
      1,
      'cannot reach',
    );
    await expectFailure(seller, forAnn, 1, 'already in that market');
    expect(await ann.json('status')).toEqual(before);
    expect(await states(seller)).toEqual(['late Expired', 'bo Revoked', 'ann Open']);

    // The inviter is away, and the friend's daemon dies as soon as the code is spent.
    await seller.ok('down');
    const joining = ann.tender(forAnn);
    await expect.poll(() => states(server)).toContain('ann Joined');
    joining.child.kill('SIGKILL');
    await ann.killDaemon();
    await ann.ok(forAnn);
    await seller.ok('up');
    await rentFrom(seller, ann);
  });
});

// By streams alone, between hosts behind NAT with homes of their own.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { canMakeHosts, makeHosts } from '../support/hosts.ts';

test.runIf(canMakeHosts())('rent, ssh, fetch a secret, and release while the bidder is cut off', async () => {
  const hosts = await makeHosts();
  const [hub, shop, laptop] = [await hosts.host(), await hosts.hostBehindNat(), await hosts.hostBehindNat()];
  const [server, seller, renter] = [hub, shop, laptop].map((host) => host.newUser());
  const invite = async (user) => (await user.ok('invite')).trim().replace('tender ', '');
  await server.ok('up --profile network');
  await seller.ok(`${await invite(server)} --profile bidder --backend namespace --shared-kernel trusted`);
  await renter.ok(await invite(seller));
  await Promise.all([seller, renter].map((user) => user.ok('up --delivery streams')));
  expect(await seller.ok('status')).toMatch(/firehose +Following/);

  writeFileSync(join(renter.cwd, 'token'), 'hush');
  await renter.ok('run --hold --name dev --secret /run/token=token');
  expect(await renter.ok('ssh dev -- cat /run/token')).toBe('hush');

  await shop.cut();
  const release = renter.tender('release dev');
  await expect.poll(() => renter.ok('why dev')).toContain('find the release in a stream');
  expect(seller.remains()).not.toEqual([]);
  await shop.mend();
  expect(await release).toMatchObject({ code: 0 });
  expect(seller.remains()).toEqual([]);
  await renter.ok('verify dev');
});

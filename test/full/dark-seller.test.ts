import { expect, test } from 'vitest';
import { getMachine } from '../../src/client/index.ts';
import { API_VERSION } from '../../src/kinds/names.ts';
import { newUser } from '../support/tender.ts';

test("a seller's daemon dies mid-lease: the renter notices, moves on, and all settles at its return", async () => {
  const [seller, renter, host] = [newUser(), newUser(), newUser()];
  await host.ok('up --profile network --address 127.0.0.1');
  const invite = async (flags) => /tender1\S+/.exec(await host.ok(`invite ${flags}`))[0];
  await seller.ok(['join', await invite('--for sam')]);
  await seller.ok('up --profile bidder --cpus 4 --mem 4G --backend namespace --shared-kernel trusted');
  await renter.ok(['join', await invite('--for ann')]);
  const didOf = async (user) => (await user.json('get requester market')).status.did;
  await seller.ok(`vouch ${await didOf(renter)}`);
  await renter.ok(`vouch ${await didOf(seller)}`);

  await renter.ok('run --hold --name dev');
  await renter.ok('run --hold --name spare');
  const spec = { contracts: [{ name: 'vm', state: 'Requested' }] };
  const infra = { apiVersion: API_VERSION, kind: 'Infra', metadata: { name: 'web' }, spec };
  await renter.ok('apply --wait -f -', { input: JSON.stringify(infra) });
  await seller.killDaemon();

  expect(await renter.tender('release dev --force')).toMatchObject({
    code: 0,
    stdout: 'abandoned dev\n',
    stderr: expect.stringMatching(/may still run, until 20\d\d-/),
  });
  expect(await renter.tender('delete infra web --force')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('tender why contract/infra-web-vm-abandoned-'),
  });
  const again = await renter.tender('release dev');
  expect(again).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('is abandoned') });
  // Nobody sells now, but the name is free.
  expect((await renter.tender('run --name dev -- true')).code).toBe(125);
  expect(await renter.ok('get contracts')).toMatch(/^dev +Failed[^]*^dev-abandoned-\w+ +Abandoned/m);
  await renter.ok('delete contract dev');

  await renter.change('requester market', { darkAfterSeconds: 2 });
  await expect.poll(() => renter.ok('get contract spare')).toMatch(/Held.*BidderDark \(silent for/);
  expect(await renter.ok('why spare')).toMatch(/no sign of life since[^]*tender release --force spare/);
  expect((await renter.tender('down --force')).stdout).toContain('The daemon has stopped');
  expect(await renter.phases()).toEqual(['Abandoned', 'Abandoned', 'Abandoned']);
  expect(seller.remains()).not.toEqual([]);

  await seller.ok('up');
  await expect.poll(renter.phases).toEqual(['Released', 'Released', 'Released']);
  expect(seller.remains()).toEqual([]);
  const totalOf = async (user, side) =>
    (await user.json('usage')).accounts.find((each) => each.side === side).total;
  expect(await totalOf(renter, 'rented')).toEqual(await totalOf(seller, 'sold'));

  await renter.ok('run --hold --name dev');
  expect(await renter.ok('release dev --force')).toBe('released dev\n');
}, 180_000);

test('the library abandons a machine', async () => {
  const user = newUser();
  await user.ok('run --hold --name dev');
  const machine = await getMachine('dev', { home: user.home });
  await user.change('bidder local-1', { suspend: true }, 'Suspended');
  await machine.release({ force: true });
  await expect(machine.release()).rejects.toMatchObject({ reason: 'Abandoned' });
  await user.change('bidder local-1', { suspend: false });
  await expect.poll(user.phases).toEqual(['Released']);
});

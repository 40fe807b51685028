import { expect, onTestFinished, test, vi } from 'vitest';
import { log } from '../../test/support/log.ts';
import { BY_TEST, keyOf, startMarket } from '../../test/support/market.ts';
import { Cache } from '../control/cache.ts';
import { SECOND } from '../host/clock.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { EphemeralInfra, Infra } from '../kinds/infra.ts';
import { Infras } from './infras.ts';

const requested = (name, more = {}) => ({ name, state: 'Requested', vmReadyTimeoutSec: 3600, ...more });

/** The controllers beside a requester on a market of fake machines. */
async function start(options) {
  const market = await startMarket(options);
  const { store } = market.requester;
  const runtime = { store, clock: market.clock, log };
  const contracts = new Cache(runtime, ComputeContract);
  await contracts.start();
  let infras;
  const world = {
    ...market,
    store,
    start: () => (infras = new Infras(runtime, contracts)).start(),
    stop: () => infras.stop(),
    any: () => infras.any(),
    declare: (name, spec, kind = Infra) => store.apply(kind, { metadata: keyOf(name), spec }, BY_TEST),
    statusOf: async (name, kind = Infra) => (await store.get(kind, keyOf(name)))?.status,
    entries: async (name = 'shop') => (await world.statusOf(name))?.contracts,
  };
  await world.start();
  onTestFinished(async () => {
    await world.stop();
    contracts.stop();
  });
  return world;
}

test('an EphemeralInfra ends at its deadline and not before, also across a restart', async () => {
  const world = await start();
  await world.declare('shop', { ttlSeconds: 60, contracts: [requested('a')] }, EphemeralInfra);
  await expect.poll(() => world.statusOf('shop', EphemeralInfra)).toMatchObject({ phase: 'Deployed' });
  await world.stop();
  await world.clock.advance(30 * SECOND);
  await world.start();
  await world.clock.advance(30 * SECOND - 1);
  expect(await world.statusOf('shop', EphemeralInfra)).toMatchObject({ phase: 'Deployed' });
  expect(world.any()).toBe(true);

  await world.clock.advance(1);
  await expect.poll(world.any).toBe(false);
  expect(world.bidder.driver.machines.size).toBe(0);
  expect(await world.requester.list(ComputeContract)).toEqual([]);
});

test('a deadline that passed while no controller ran is met at start', async () => {
  const world = await start();
  await world.declare('shop', { ttlSeconds: 60, contracts: [requested('a')] }, EphemeralInfra);
  await expect.poll(() => world.statusOf('shop', EphemeralInfra)).toMatchObject({ phase: 'Deployed' });
  await world.stop();
  await world.clock.advance(61 * SECOND);
  await world.start();
  await expect.poll(() => world.statusOf('shop', EphemeralInfra)).toBeUndefined();
  await world.expectNothingLeft();
});

test.each([
  ['another bidder, when there is one', [{}, {}], 2],
  ['the same bidder, when it is the only one', [{}], 1],
])('a lost machine is rented again from %s', async (_title, bidders, winners) => {
  const world = await start({ bidders });
  await world.declare('shop', { contracts: [requested('a', { restartPolicy: 'OnFailure' })] });
  await expect.poll(world.entries).toMatchObject([{ phase: 'Deployed' }]);
  const [first] = await world.entries();
  world.bidders.find(({ did }) => did === first.winner).driver.die('OOMKilled');
  await world
    .eventually(world.entries)
    .toMatchObject([{ phase: 'Failed', reason: 'OutOfMemory', restart: { failures: 1 } }]);

  await world.stop();
  await world.start();
  await world.eventually(world.entries).toMatchObject([{ phase: 'Deployed', restart: { failures: 1 } }]);
  const [second] = await world.entries();
  expect(second.drift).toBeUndefined();
  expect(new Set([first.winner, second.winner]).size).toBe(winners);
  expect(world.bidders.flatMap(({ driver }) => driver.started)).toHaveLength(2);
});

test("an entry is refused another's contract, and gets the name once that is gone", async () => {
  const world = await start();
  await world.declare('a-b', { contracts: [requested('c')] });
  await expect.poll(() => world.entries('a-b')).toMatchObject([{ phase: 'Deployed' }]);
  await world.declare('a', { contracts: [requested('b-c')] });
  await expect.poll(() => world.entries('a')).toMatchObject([{ phase: 'Failed', reason: 'NameTaken' }]);
  await world.store.delete(Infra, keyOf('a-b'));
  await expect.poll(() => world.entries('a')).toMatchObject([{ phase: 'Deployed' }]);
});

test('an entry that cannot be written holds up no other, and is tried again', async () => {
  const world = await start();
  await world.declare('shop', { contracts: [requested('b')] });
  await expect.poll(world.entries).toMatchObject([{ phase: 'Deployed' }]);
  const create = vi.spyOn(world.store, 'create').mockRejectedValue(new Error('disk full'));
  await world.declare('shop', { contracts: [requested('a'), requested('b', { state: 'Released' })] });
  await expect
    .poll(world.entries)
    .toMatchObject([{ message: expect.stringContaining('disk full') }, { phase: 'Released' }]);
  create.mockRestore();
  await world.eventually(world.entries).toMatchObject([{ phase: 'Deployed' }, { phase: 'Released' }]);
});

test('a deleted Infra stays for as long as its machine may run', async () => {
  const world = await start();
  await world.declare('shop', { contracts: [requested('a')] });
  await expect.poll(world.entries).toMatchObject([{ phase: 'Deployed' }]);
  const destroy = world.bidder.driver.hangNext('destroy');
  await world.store.delete(Infra, keyOf('shop'));
  await expect
    .poll(() => world.statusOf('shop'))
    .toMatchObject({ phase: 'Deleting', contracts: [{ reason: 'AwaitingTermination' }] });
  destroy();
  await expect.poll(() => world.statusOf('shop')).toBeUndefined();
  await world.expectNothingLeft();
});

test('an Infra and an EphemeralInfra of one name share no contract, and a release changes nothing else of one', async () => {
  const world = await start();
  for (const kind of [Infra, EphemeralInfra])
    await world.declare('shop', { contracts: [requested('a')] }, kind);
  const contracts = () => world.requester.list(ComputeContract);
  await expect.poll(contracts).toMatchObject([{ status: { phase: 'Held' } }, { status: { phase: 'Held' } }]);
  const [other, { metadata, spec }] = await contracts();
  const releaseRequestedAt = '2026-01-02T03:04:05.000Z';
  await world.declare('shop', {
    contracts: [requested('a', { state: 'Released', cpus: 2, releaseRequestedAt })],
  });
  await expect.poll(world.entries).toMatchObject([{ phase: 'Released' }]);
  const [kept, released] = await contracts();
  expect([kept, released.spec]).toEqual([other, { ...spec, release: true, releaseRequestedAt }]);
  expect(released.metadata).toMatchObject({
    labels: metadata.labels,
    ownerReferences: metadata.ownerReferences,
  });
});

test('while its contracts cannot be read, an Infra rents nothing, releases nothing and stays', async () => {
  const world = await start();
  await world.declare('shop', { contracts: [requested('a')] });
  await expect.poll(world.entries).toMatchObject([{ phase: 'Deployed' }]);
  const get = world.store.get.bind(world.store);
  const reads = vi
    .spyOn(world.store, 'get')
    .mockImplementation((kind, key) =>
      kind === ComputeContract ? Promise.reject(new Error('no answer')) : get(kind, key),
    );
  const failures = () => reads.mock.calls.filter(([kind]) => kind === ComputeContract).length;
  const before = await world.requester.list(ComputeContract);
  await world.declare('shop', { contracts: [requested('b')] });
  await world.eventually(failures).toBeGreaterThan(4);
  await world.store.delete(Infra, keyOf('shop'));
  await world.eventually(failures).toBeGreaterThan(8);
  expect([await world.requester.list(ComputeContract), (await world.statusOf('shop')).phase]).toEqual([
    before,
    'Deployed',
  ]);
  reads.mockRestore();
  await world.clock.advance(30 * SECOND);
  await world.eventually(() => world.statusOf('shop')).toBeUndefined();
  await world.expectNothingLeft();
});

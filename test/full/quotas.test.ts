// The Requester's own check, which holds whoever wrote the contract.
import { expect, test } from 'vitest';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { quotas } from '../../src/kinds/quotas.ts';
import { NSID } from '../../src/market/nsid.ts';
import { startMarket } from '../support/market.ts';
import { requested, soon, startMirror } from '../support/mirror.ts';

async function limited(given) {
  const market = await startMarket({ requester: { quotas: given } });
  const withReason = async (reason) =>
    (await market.requester.list(ComputeContract))
      .filter(({ status }) => (status.phase === 'Held' ? 'Held' : status.reason) === reason)
      .map(({ metadata }) => metadata.name);
  const tally = async () => [(await withReason('Held')).length, (await withReason('OverQuota')).length];
  return { ...market, withReason, tally };
}

test('of contracts that come at once, those beyond the quota publish nothing until a machine has gone', async () => {
  const market = await limited({ machines: 2 });
  await Promise.all([...'abcde'].map((name) => market.ask({ vmName: name }, name)));
  await soon(market.tally).toEqual([2, 3]);
  const [[held], [waiting]] = [await market.withReason('Held'), await market.withReason('OverQuota')];
  expect((await market.status(waiting)).message).toBe(
    'waiting for room: the quota of machines is 2, with 2 in use, and this needs 1 more',
  );

  await market.requester.restart();
  const destroy = market.bidder.driver.hangNext('destroy');
  await market.release(held);
  await market.expectStatus({ phase: 'Releasing' }, held);
  expect(await market.tally()).toEqual([1, 3]);
  expect(await market.network.repos.list(market.requester.did, NSID.rfp)).toHaveLength(2);
  destroy();
  await soon(market.tally).toEqual([2, 2]);

  await market.requester.instance.adjust({ spec: { quotas: quotas.parse({ machines: 3 }) } });
  await soon(market.tally).toEqual([3, 1]);
});

test('what could never fit fails, and the default lifetime gives way', async () => {
  const market = await limited({ cpus: 2, lifetimeSeconds: 7200 });
  await market.ask({ cpus: 3 }, 'wide');
  await market.ask({ ttlSeconds: 7201 }, 'long');
  for (const name of ['wide', 'long'])
    await market.expectStatus({ phase: 'Failed', reason: 'OverQuota' }, name);
  const { expiresAt } = await market.rent();
  expect(Date.parse(expiresAt) - market.clock.now()).toBe(7200_000);
});

test('entries that a record brings in wait like any other, and a flood of them is not copied', async () => {
  const given = { machines: 2, cpus: 1 };
  const world = await startMirror({ bidders: [{}], requester: { quotas: given } });
  await world.synced({});
  const declare = async (names) => {
    await world.edit({ contracts: names.map((name) => requested(name, { state: 'requested' })) });
    await world.minute();
  };
  await declare(['a', 'b', 'c']);
  await soon(world.condition).toMatchObject({ message: expect.stringContaining('quota of machines is 2') });
  expect((await world.object()).spec.contracts).toEqual([]);

  await declare(['a', 'b']);
  const states = async () =>
    (await world.object()).status.contracts.map(({ phase, reason }) =>
      phase === 'Deployed' ? phase : reason,
    );
  await soon(async () => (await states()).toSorted()).toEqual(['Deployed', 'OverQuota']);
  expect(world.bidder.driver.machines.size).toBe(1);
});

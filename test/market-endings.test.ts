import { expect, test } from 'vitest';
import { MINUTE } from '../src/host/clock.ts';
import { Bid } from '../src/kinds/bid.ts';
import { ComputeContract } from '../src/kinds/compute-contract.ts';
import { ComputeVM } from '../src/kinds/compute-vm.ts';
import { NamespaceVM } from '../src/kinds/machine.ts';
import { BY_TEST, keyOf, startMarket } from './support/market.ts';

const STEPS = ['requested', 'rfp_submitted', 'winner_selected', 'accepted', 'receipt', 'network'];

/** A few round trips, in which a pass that spins would make many calls. */
async function callsWhileIdle({ network, bidder, requester }) {
  const count = () => bidder.calls + requester.calls;
  const before = count();
  for (let trips = 0; trips < 30; trips++) await network.repos.list(bidder.did, 'com.example.none');
  return count() - before;
}
const expectRest = (market) => expect.poll(() => callsWhileIdle(market)).toBe(0);

test.each(['release', 'deletion'])('a %s at any step leaves nothing', async (how) => {
  const market = await startMarket();
  const { requester, bidder } = market;
  for (const step of STEPS) {
    const name = step.replace('_', '-');
    requester.onWrite = async (write, _kind, draft) => {
      const written = await write();
      if (draft.status?.contract?.phase !== step) return written;
      requester.onWrite = undefined;
      await (how === 'release' ? market.release(name) : requester.store.delete(ComputeContract, keyOf(name)));
      return written;
    };
    await market.ask({}, name);
    await expect
      .poll(async () => (await market.status(name))?.phase)
      .toBe(how === 'release' ? 'Released' : undefined);
    expect(bidder.driver.machines.size).toBe(0);
    await market.expectNothingLeft();
  }
  expect(await bidder.terminations()).toHaveLength(4);
  await expectRest(market);
});

test('a release while the bidder is down says why it waits, and settles on its return', async () => {
  const market = await startMarket();
  await market.rent();
  await market.bidder.kill();
  await market.release();
  await market.expectStatus({ reason: 'BidderUnreachable' });
  await market.clock.advance(20 * MINUTE);
  await market.requester.restart();
  await expectRest(market);
  await market.expectStatus({ phase: 'Releasing', reason: 'BidderUnreachable', next: expect.any(String) });
  await market.bidder.restart();
  await market.clock.advance(MINUTE / 2);
  await market.eventually(market.status).toMatchObject({ phase: 'Released' });
  await market.expectNothingLeft();
});

test("a release ends the machine even while the bidder's repo cannot be read", async () => {
  const market = await startMarket();
  await market.rent();
  market.requester.unreadable.add(market.bidder.did);
  await market.release();
  await market.expectNothingLeft();
  expect(await market.status()).toMatchObject({ phase: 'Releasing', reason: 'Retrying' });
  market.requester.unreadable.clear();
  await market.eventually(market.status).toMatchObject({ phase: 'Released' });
});

test.each(['hangNext', 'failNext'])(
  'no termination is published while the machine exists (%s)',
  async (fault) => {
    const market = await startMarket();
    const { driver, terminations } = market.bidder;
    await market.rent();
    await market.rent({}, 'b');
    driver[fault]('destroy');
    await market.release();
    await expect.poll(() => driver.calls.destroy).toBe(1);
    await expectRest(market);
    expect(await terminations()).toEqual([]);
    await market.release('b');
    await market.expectStatus({ phase: 'Released' }, 'b');
    expect(await market.status()).toMatchObject({ phase: 'Releasing', reason: 'AwaitingTermination' });
    driver.resumeAll();
    await market.eventually(market.status).toMatchObject({ phase: 'Released' });
    await market.expectNothingLeft();
  },
);

test('a boot that takes too long fails only once the machine is gone', async () => {
  const market = await startMarket();
  const { driver } = market.bidder;
  driver.hangNext('provision');
  const destroy = driver.hangNext('destroy');
  await market.ask({ vmReadyTimeoutSec: 10 });
  await market.expectStatus({ reason: 'Booting' });
  await expect.poll(() => driver.calls.provision).toBe(1);
  await market
    .eventually(market.status)
    .toMatchObject({ phase: 'Releasing', failure: { reason: 'BootTimeout' } });
  await expectRest(market);
  expect((await market.status()).phase).toBe('Releasing');
  destroy();
  const { contract } = await market.expectStatus({ phase: 'Failed', reason: 'BootTimeout' });
  expect(contract.termination).toBeDefined();
  await market.expectNothingLeft();
});

/** Kills the bidder in place of its write that would move a Bid to `phase`. */
function killBefore(bidder, phase) {
  return new Promise((killed) => {
    bidder.onWrite = async (write, _kind, draft) => {
      if (draft?.status?.phase !== phase) return write();
      bidder.onWrite = undefined;
      killed(bidder.kill());
      throw new Error('the process is dead');
    };
  });
}

test('a receipt that comes too late is released before the contract fails', async () => {
  const market = await startMarket({ requester: { receiptTimeoutSeconds: 2 } });
  await Promise.all([killBefore(market.bidder, 'Reserved'), market.ask()]);
  await market
    .eventually(market.status)
    .toMatchObject({ phase: 'Releasing', failure: { reason: 'NoReceipt' } });
  await market.bidder.restart();
  await market.eventually(market.status).toMatchObject({ phase: 'Failed', reason: 'NoReceipt' });
  expect((await market.status()).contract.termination).toBeDefined();
  await market.expectNothingLeft();
});

test('the bidder enforces the expiry with the requester away', async () => {
  const market = await startMarket();
  await market.rent({ ttlSeconds: 60 });
  await market.requester.kill();
  await market.clock.advance(MINUTE - 1);
  await expectRest(market);
  expect(market.bidder.driver.machines.size).toBe(1);
  await market.expectNothingLeft();
  await expect.poll(market.bidder.terminations).toHaveLength(1);
  await market.requester.restart();
  await market.expectStatus({ phase: 'Released', reason: 'Expired' });
});

test("a sale that was cut short expires even though the requester's repo has gone", async () => {
  const market = await startMarket();
  const { bidder, requester } = market;
  await Promise.all([killBefore(bidder, 'Won'), market.ask({ ttlSeconds: 60 })]);
  await requester.kill();
  bidder.unreadable.add(requester.did);
  await bidder.restart();
  await expect.poll(() => bidder.driver.machines.size).toBe(1);
  await market.clock.advance(MINUTE);
  await market.expectNothingLeft();
});

const remove = (kind) => async (bidder) => bidder.store.delete(kind, (await bidder.list(kind))[0].metadata);

test.each([
  ['powers off', 'GuestPoweroff', ({ driver }) => driver.die('GuestPoweroff')],
  ['runs out of memory', 'OutOfMemory', ({ driver }) => driver.die('OOMKilled')],
  ['vanishes', 'GuestLost', ({ driver }) => driver.destroy(driver.started[0])],
  ['has its backend deleted', 'GuestLost', remove(NamespaceVM)],
  ['has its ComputeVM deleted', 'EndedByBidder', remove(ComputeVM)],
  ['has its Bid deleted', 'EndedByBidder', remove(Bid)],
])('a guest that %s is not booted again, and the renter hears', async (_title, reason, end) => {
  const market = await startMarket();
  await market.rent();
  await end(market.bidder);
  await market.eventually(market.status).toMatchObject({ phase: 'Released', reason });
  await market.bidder.restart();
  await market.expectNothingLeft();
  await expectRest(market);
  expect(market.bidder.driver.started).toHaveLength(1);
  expect(await market.bidder.terminations()).toHaveLength(1);
});

test('a backend that is forced out is still destroyed before its end is published', async () => {
  const market = await startMarket();
  const { bidder } = market;
  await market.rent();
  bidder.driver.failNext('destroy');
  await remove(NamespaceVM)(bidder);
  await expect.poll(() => bidder.driver.calls.destroy).toBe(1);
  const destroy = bidder.driver.hangNext('destroy');
  const [{ metadata }] = await bidder.list(NamespaceVM);
  await bidder.store.patch(NamespaceVM, metadata, { metadata: { finalizers: [] } }, BY_TEST);
  await expectRest(market);
  expect(await bidder.terminations()).toEqual([]);
  destroy();
  await market.eventually(market.status).toMatchObject({ phase: 'Released', reason: 'GuestLost' });
  await market.expectNothingLeft();
});

test('a guest that does not start fails its contract', async () => {
  const market = await startMarket();
  market.bidder.driver.failNext('start');
  await market.ask();
  await market.expectStatus({ phase: 'Failed', message: expect.stringContaining('before it was ready') });
  await market.expectNothingLeft();
});

test('a guest that reports nonsense is asked again only after a wait', async () => {
  const market = await startMarket();
  const { driver } = market.bidder;
  driver.report = {};
  await market.ask();
  await expect.poll(() => driver.calls.provision).toBeGreaterThan(0);
  await expectRest(market);
  await market.eventually(() => driver.calls.provision).toBeGreaterThan(2);
});

test('a guest that does not answer holds up no release', async () => {
  const market = await startMarket();
  const { driver } = market.bidder;
  driver.hangNext('connect');
  await market.ask();
  await expect.poll(() => driver.calls.connect).toBe(1);
  await market.release();
  await market.expectStatus({ phase: 'Released' });
  expect(await driver.list()).toEqual([]);
});

test('the sweep ends machines that no object answers for, past one that will not go', async () => {
  const market = await startMarket();
  const { driver } = market.bidder;
  await market.rent();
  for (const id of ['stuck', 'stray']) await driver.start({ id });
  driver.failNext('destroy');
  await market.bidder.restart();
  expect(await driver.list()).toEqual([driver.started[0], 'stuck']);
  await market.clock.advance(5 * MINUTE);
  await expect.poll(() => driver.list()).toEqual([driver.started[0]]);
});

test.each(['requester', 'bidder'])('a %s drains only when its last machine is gone', async (who) => {
  const market = await startMarket();
  await market.rent();
  const drained = market[who].instance.drain().then(async () => ({
    running: market.bidder.driver.machines.size,
    terminations: (await market.bidder.terminations()).length,
  }));
  await expectRest(market);
  await market.release();
  expect(await drained).toEqual({ running: 0, terminations: 1 });
});

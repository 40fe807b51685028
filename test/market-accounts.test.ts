import { expect, test, vi } from 'vitest';
import { XrpcError } from '../src/atproto/xrpc.ts';
import { HOUR } from '../src/host/clock.ts';
import { ComputeContract } from '../src/kinds/compute-contract.ts';
import { NSID } from '../src/market/nsid.ts';
import { startMarket } from './support/market.ts';

test('a bidder whose PDS is down starts, says so, and ends a machine at its expiry', async () => {
  const market = await startMarket();
  const { bidder, clock, network, eventually } = market;
  await market.rent({ ttlSeconds: 600 });
  await network.pds.stop();
  await bidder.restart();
  expect(bidder.instance.trouble()).toMatchObject({ reason: 'NotPublished' });
  expect(bidder.driver.machines.size).toBe(1);
  await clock.advance(600_000);
  await eventually(() => bidder.driver.machines.size).toBe(0);

  await network.pds.start();
  await expect.poll(() => clock.advance(10_000).then(market.status)).toMatchObject({ phase: 'Released' });
  await eventually(() => bidder.instance.trouble()).toBeUndefined();
});

test('a release waits for a sign-in, says so, and goes through as soon as there is one', async () => {
  const market = await startMarket();
  const { session } = market.requester.party.account;
  await market.rent();
  const credential = await session.replace(undefined);
  await market.release();
  await market.expectStatus({
    phase: 'Releasing',
    reason: 'SignedOut',
    next: expect.stringContaining('tender login'),
  });
  await session.replace(credential);
  await market.expectStatus({ phase: 'Released' });
});

test('near a rate limit a new rental waits and says until when, while a release goes through', async () => {
  const market = await startMarket();
  await market.rent();
  // Both accounts write through this client.
  const { http } = market.network;
  const request = http.request;
  const limited = vi.spyOn(http, 'request').mockImplementation(async (...args) => {
    const headers = { 'ratelimit-limit': '5000', 'ratelimit-remaining': '400', 'ratelimit-reset': '3600' };
    return { ...(await request(...args)), headers };
  });
  for (const { party } of [market.requester, market.bidder])
    await party.account.check().then(() => party.account.remove(NSID.vm, 'none'));
  await market.ask({}, 'b');
  await market.expectStatus({ message: expect.stringMatching(/kept for releases until 2/) }, 'b');
  await market.release();
  await market.expectStatus({ phase: 'Released' });
  limited.mockRestore();
  await market.clock.advance(HOUR);
  await market.eventually(() => market.requester.instance.trouble()).toBeUndefined();
});

test('a release that is repeated while the bidder is away is written once', async () => {
  const market = await startMarket();
  await market.rent();
  await market.bidder.kill();
  const write = vi.spyOn(market.requester.party.account, 'write');
  const before = market.requester.calls;
  await market.release();
  await market.eventually(() => market.requester.calls - before).toBeGreaterThan(30);
  expect(write).toHaveBeenCalledOnce();
});

/** From its first write to `collection` on, the PDS answers this side as it does a member that has been removed. */
function removeAt({ party: { account } }, collection) {
  const write = account.write.bind(account);
  let isRemoved = false;
  vi.spyOn(account, 'write').mockImplementation(async (writes, priority) => {
    isRemoved ||= writes.some((each) => each.collection === collection);
    if (isRemoved) throw new XrpcError(403, 'MemberRemoved', 'this account has been removed from the market');
    return write(writes, priority);
  });
}

test('a renter that is removed before its accept fails at once', async () => {
  const market = await startMarket();
  removeAt(market.requester, NSID.accept);
  await market.ask();
  await market.expectStatus({ phase: 'Failed', reason: 'MemberRemoved' });
  expect(market.bidder.driver.started).toEqual([]);
});

test('a renter that is removed with its accept out, and not yet noted, keeps track of the machine', async () => {
  const market = await startMarket();
  const { requester } = market;
  requester.onWrite = async (write, kind, draft) => {
    if (kind !== ComputeContract || draft.status?.contract?.phase !== 'accepted') return write();
    requester.onWrite = undefined;
    removeAt(requester, NSID.accept);
    throw new Error('the disk is full');
  };
  await market.ask();
  await market.eventually(market.status).toMatchObject({ phase: 'Held' });
  expect(requester.onWrite).toBeUndefined();
});

test.each(['bid', 'receipt'])(
  'a seller that is removed before its %s says so, and holds nothing',
  async (record) => {
    const market = await startMarket();
    removeAt(market.bidder, NSID[record]);
    await market.ask();
    await market.expectStatus({
      phase: 'Failed',
      message: expect.stringContaining('removed from the market'),
    });
    await market.expectNothingLeft();
  },
);

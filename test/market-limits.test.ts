import { expect, test } from 'vitest';
import { HOUR, MINUTE, timestamp } from '../src/host/clock.ts';
import { Bid } from '../src/kinds/bid.ts';
import { NSID } from '../src/market/nsid.ts';
import { vouch } from '../src/market/vouch.ts';
import { associate } from './support/association.ts';
import { startMarket } from './support/market.ts';
import { newParty } from './support/party.ts';
import { acceptAt, askAt } from './support/peer.ts';

const adjust = ({ instance, object }, spec) =>
  instance.adjust({ ...object, spec: { ...object.spec, ...spec } });

test('the usual lifetime gives way to the longest that a trusted bidder sells, and a chosen one does not', async () => {
  const market = await startMarket({
    bidders: [
      { maxLifetimeSeconds: 5400 },
      { maxLifetimeSeconds: 60 },
      { maxLifetimeSeconds: 9000, trusted: false },
    ],
  });
  const expiresAt = timestamp(market.clock.now() + 90 * MINUTE);
  expect(await market.rent()).toMatchObject({ ttlSeconds: 5400, expiresAt });
  expect(await market.bidder.list(Bid)).toMatchObject([{ status: { expiresAt } }]);

  const bidderDids = [market.bidder.did];
  for (const [name, wish] of Object.entries({ b: { ttlSeconds: 5401 }, c: { minTtlSeconds: 5401 } })) {
    await market.ask({ ...wish, bidderDids }, name);
    await market.expectStatus(
      { phase: 'Failed', reason: 'TooLong', next: expect.stringContaining('--ttl 1h30m') },
      name,
    );
  }
  expect(market.bidders.map(({ driver }) => driver.started.length)).toEqual([1, 0, 0]);
});

test('a peer that ignores the offering gets no longer than the limit, as it stands at the accept', async () => {
  const { bidder, requester, clock } = await startMarket({ bidders: [{ maxLifetimeSeconds: 7200 }] });
  const lasting = (ms) =>
    askAt(bidder, requester.party, ms ? { expiresAt: timestamp(clock.now() + ms) } : {});
  expect((await lasting(3 * HOUR)).declined).toMatchObject({
    code: 'TooLong',
    reason: expect.stringContaining('2h'),
  });

  const [unsaid, fastClock, open] = await Promise.all([0, 2 * HOUR + MINUTE, 2 * HOUR].map(lasting));
  for (const { rfp } of [unsaid, fastClock]) await acceptAt(bidder, requester.party, rfp);
  await adjust(bidder, { maxLifetimeSeconds: 3600 });
  await expect(acceptAt(bidder, requester.party, open.rfp)).rejects.toMatchObject({ reason: 'TooLong' });
  const expiries = (await bidder.list(Bid)).flatMap(({ status }) => status.expiresAt ?? []);
  expect(expiries).toEqual(Array(2).fill(timestamp(clock.now() + 2 * HOUR)));
});

test("an operator's agents share one cap, in a race and after a restart, and other renters have their own", async () => {
  const market = await startMarket({ bidders: [{ perRenter: { guests: 2 }, sharedKernel: 'Trusted' }] });
  const { bidder, network } = market;
  const [operator, ...agents] = await Promise.all([1, 2, 3, 4, 5].map(() => newParty(network)));
  await Promise.all([
    vouch(bidder.party, operator.did),
    ...agents.map(({ did }) => associate(network, did, operator)),
  ]);

  const asked = await Promise.all(agents.map((agent) => askAt(bidder, agent)));
  const accepts = await Promise.allSettled(
    agents.map((agent, index) => acceptAt(bidder, agent, asked[index].rfp)),
  );
  expect(accepts.flatMap(({ reason }) => reason?.reason ?? [])).toEqual(['OverCap', 'OverCap']);

  await bidder.restart();
  expect((await askAt(bidder, operator)).declined.reason).toBe('allows each renter 2 guests, and you have 2');
  await market.rent();
  await market.rent({}, 'b');
  await market.ask({}, 'c');
  await market.expectStatus({ phase: 'Failed', reason: 'OverCap' }, 'c');
  await market.release();
  await market.expectStatus({ phase: 'Released' });
  await market.rent({}, 'd');
  expect(await network.repos.list(bidder.did, NSID.receipt)).toHaveLength(5);
});

test('a drained bidder honours no open bid, still takes a release, and sells again once it is resumed', async () => {
  const market = await startMarket();
  const { bidder, requester } = market;
  await market.rent();
  const { rfp } = await askAt(bidder, requester.party);
  await adjust(bidder, { suspendParticipation: true });
  await expect(acceptAt(bidder, requester.party, rfp)).rejects.toMatchObject({ reason: 'Draining' });
  await market.ask({}, 'b');
  await market.expectStatus({ phase: 'Failed', next: expect.stringContaining('tender resume') }, 'b');
  await market.release();
  await market.expectStatus({ phase: 'Released' });

  await adjust(bidder, {});
  await market.rent({}, 'c');
  expect(bidder.driver.started).toHaveLength(2);
});

import { expect, test } from 'vitest';
import { SECOND } from '../../src/host/clock.ts';
import { Bid } from '../../src/kinds/bid.ts';
import { ComputeVM } from '../../src/kinds/compute-vm.ts';
import { publishEvent } from '../../src/market/events.ts';
import { NSID } from '../../src/market/nsid.ts';
import { read } from '../../src/market/read.ts';
import { collectionOf } from '../../src/market/refs.ts';
import { submitRfp } from '../../src/market/submit.ts';
import { startMarket } from '../support/market.ts';
import { streamServer } from '../support/stream-server.ts';

const BY_STREAMS = { delivery: 'streams' };
const count = async ({ network }, { did }, collection) => (await network.repos.list(did, collection)).length;

/** A market on streams alone, whose one stream passes on what `pass` lets it. */
async function marketBehind(pass, { protocol = 'firehose', bidders = [BY_STREAMS] } = {}) {
  let server;
  const follow = async (network) => {
    server = await streamServer(network.clock);
    await server.mirror(network, (change) => pass(change, server));
    return [{ protocol, url: server.url }];
  };
  return Object.assign(await startMarket({ requester: BY_STREAMS, bidders, follow }), { server });
}

test.each([
  ['streams', 'streams'],
  ['streams', 'both'],
  ['both', 'streams'],
  ['both', 'both'],
  ['both', 'xrpc'],
  ['xrpc', 'both'],
])('a requester by %s rents from a bidder by %s, with no polling', async (ours, theirs) => {
  const market = await startMarket({ requester: { delivery: ours }, bidders: [{ delivery: theirs }] });
  const { rfp, accept } = (await market.rent()).contract;
  const { party } = market.requester;
  const records = await Promise.all([read(party, NSID.rfp, rfp), read(party, NSID.accept, accept)]);
  const callback = ours === 'streams' ? undefined : market.requester.url;
  expect([records[0].value.submitBid, records[1].value.submitEvent]).toEqual([callback, callback]);
  await market.release();
  await market.expectStatus({ phase: 'Released' });
  await market.expectNothingLeft();
});

test('a requester by calls rents from a bidder that serves none', async () => {
  const market = await startMarket({ bidders: [BY_STREAMS] });
  const { requester, bidder } = market;
  await market.ask();
  await expect.poll(() => count(market, bidder, NSID.bid)).toBe(1);
  await market.eventually(market.status).toHaveProperty('contract.winner');
  await expect.poll(() => count(market, bidder, NSID.receipt)).toBe(1);
  await market.eventually(market.status).toMatchObject({ phase: 'Held' });
  await expect(
    submitRfp(
      requester.party,
      { did: bidder.did, service: bidder.url },
      (await market.status()).contract.rfp,
    ),
  ).rejects.toMatchObject({ status: 501 });
  await market.release();
  await market.eventually(market.status).toMatchObject({ phase: 'Released' });
});

test.each(['firehose', 'jetstream', 'jetstream-v2'])(
  '%s: all that comes twice and out of order gives one bid, one machine and one release',
  async (protocol) => {
    const history = [];
    const market = await marketBehind(
      (change, server) => {
        history.unshift(change);
        for (const each of [change, ...history]) server.announce(each);
      },
      { protocol },
    );
    const { bidder, requester, server } = market;
    const replayToNewProcesses = async () => {
      await Promise.all([bidder.restart(), requester.restart()]);
      for (const each of [...history, ...history]) server.announce(each);
    };
    await market.rent();
    await replayToNewProcesses();
    await market.release();
    await market.expectStatus({ phase: 'Released' });
    await replayToNewProcesses();
    // Its request is behind all the others of its author.
    await market.rent({}, 'b');

    expect((await bidder.list(Bid)).map(({ status }) => status.phase).toSorted()).toEqual(['Ended', 'Won']);
    expect(await bidder.list(ComputeVM)).toHaveLength(1);
    expect(bidder.driver.started).toHaveLength(2);
    const counts = [NSID.bid, NSID.receipt, NSID.terminated].map((each) => count(market, bidder, each));
    expect(await Promise.all(counts)).toEqual([2, 2, 1]);
  },
);

test('an accept and a release that the stream lost are found on reconnection', async () => {
  const market = await marketBehind((change, server) => {
    if (!change.uri.startsWith(server.losing)) server.announce(change);
  });
  const { requester, bidder, server } = market;
  const reconnect = async () => {
    server.hangUp();
    const states = () => [requester, bidder].map(({ instance }) => instance.status.streams[0].state);
    await expect.poll(states).toEqual(['Down', 'Down']);
    await market.clock.advance(SECOND);
    await expect.poll(states).toEqual(['Following', 'Following']);
  };
  server.losing = `at://${requester.did}/${NSID.accept}`;
  await market.ask();
  await market.expectStatus({ reason: 'AwaitingReceipt' });
  await reconnect();
  await market.eventually(market.status).toMatchObject({ phase: 'Held' });

  server.losing = `at://${requester.did}/${NSID.event}`;
  await market.release();
  await market.expectStatus({ phase: 'Releasing', message: expect.stringContaining('in a stream') });
  await reconnect();
  await expect.poll(bidder.terminations).toHaveLength(1);
  await market.eventually(market.status).toMatchObject({ phase: 'Released' });
});

test('a bid is taken from a bidder that had been written off as away', async () => {
  const held = [];
  const market = await marketBehind(
    (change, server) => (collectionOf(change) === NSID.rfp ? held.push(change) : server.announce(change)),
    // The second keeps the round open: it is silent, and never bids.
    { bidders: [BY_STREAMS, { ...BY_STREAMS, maxConcurrentGuests: 0 }] },
  );
  const { bidder } = market;
  await bidder.party.account.remove(NSID.heartbeat, 'self');
  await market.ask();
  await market.expectStatus({ bids: [{ did: bidder.did, verdict: 'offline' }] });
  await expect.poll(() => held).toHaveLength(1);
  market.server.announce(held[0]);
  await market.expectStatus({ phase: 'Held', contract: { winner: { did: bidder.did } } });
});

test('a hint with another CID than its record gets no bid', async () => {
  let cid;
  const market = await marketBehind((change, server) => {
    cid ??= change.cid;
    const isFirst = collectionOf(change) === NSID.rfp && !server.swapped;
    server.swapped ||= isFirst;
    server.announce(isFirst ? { ...change, cid } : change);
  });
  await market.ask();
  await expect.poll(() => market.server.swapped).toBe(true);
  const { rfp } = (await market.rent({}, 'b')).contract;
  expect((await market.bidder.list(Bid)).map(({ spec }) => spec.rfp)).toEqual([rfp]);
});

test.each([
  ['on its start', (market) => market.bidder.restart()],
  ['in its sweep', (market) => market.clock.advance(60 * SECOND)],
])('a bidder by calls finds a release of which it was not told, %s', async (_, occasion) => {
  const market = await startMarket();
  const { receipt } = (await market.rent()).contract;
  await publishEvent(market.requester.party, {
    receipt,
    payload: { $type: NSID.delete, reason: 'released' },
  });
  await occasion(market);
  await expect.poll(market.bidder.terminations).toHaveLength(1);
  await market.expectNothingLeft();
});

test('a bidder that was cut off finds a release soon after its return', async () => {
  const market = await startMarket();
  const { requester, bidder, clock } = market;
  const { receipt } = (await market.rent()).contract;
  bidder.unreadable.add(requester.did);
  await publishEvent(requester.party, { receipt, payload: { $type: NSID.delete, reason: 'released' } });
  await clock.advance(60 * SECOND);
  expect(await bidder.terminations()).toEqual([]);
  bidder.unreadable.clear();
  await clock.advance(2 * SECOND);
  await expect.poll(bidder.terminations).toHaveLength(1);
});

test.each([
  ['follows no stream', { delivery: 'xrpc' }, {}, 'NoCommonDelivery', /"both"/],
  ['is too small', BY_STREAMS, { cpus: 64 }, 'TooLarge', /--cpus/],
  ['has no vouch of ours', { ...BY_STREAMS, trusted: false }, {}, 'Untrusted', /^If you trust it, run: /],
  [
    'is a stranger',
    { ...BY_STREAMS, trusted: false, trusts: false },
    {},
    'Untrusted',
    /^If you.*Ask its operator/,
  ],
])('by streams, a bidder that %s is explained at once', async (_, bidder, spec, reason, next) => {
  const market = await startMarket({ requester: BY_STREAMS, bidders: [bidder] });
  await market.ask(spec);
  await market.expectStatus({ phase: 'Failed', failure: { reason, next: expect.stringMatching(next) } });
});

test('by streams, a missing vouch of the bidder is named long before the window closes', async () => {
  const market = await startMarket({ requester: BY_STREAMS, bidders: [{ ...BY_STREAMS, trusts: false }] });
  const began = market.clock.now();
  await market.ask();
  await market.eventually(market.status).toMatchObject({
    failure: { reason: 'Untrusted', next: expect.stringContaining(`tender vouch ${market.requester.did}`) },
  });
  expect(market.clock.now() - began).toBeLessThan(60 * SECOND);
});

test('by streams, a bidder that is open to all needs no vouch', async () => {
  const bidders = [{ ...BY_STREAMS, trusts: false, policy: 'open', sharedKernel: 'Trusted' }];
  const market = await startMarket({ requester: BY_STREAMS, bidders });
  expect((await market.rent()).contract.winner.did).toBe(market.bidder.did);
});

test('an accept that gets no answer is taken back, and starts nothing when it is heard at last', async () => {
  const held = [];
  const market = await marketBehind((change, server) =>
    collectionOf(change) === NSID.accept ? held.push(change) : server.announce(change),
  );
  await market.ask();
  await expect.poll(() => held).toHaveLength(1);
  await market.bidder.kill();
  await market.clock.advance(19 * SECOND);
  await market.eventually(market.status).toMatchObject({ phase: 'Failed', failure: { reason: 'NoReceipt' } });
  expect(await count(market, market.requester, NSID.accept)).toBe(0);

  await market.bidder.restart();
  market.server.announce(held[0]);
  await market.ask({}, 'b');
  await expect.poll(() => market.bidder.list(Bid)).toHaveLength(2);
  expect(await count(market, market.bidder, NSID.receipt)).toBe(0);
});

test('a receipt that crosses the taking back of its accept starts no machine', async () => {
  const market = await startMarket({ requester: BY_STREAMS, bidders: [BY_STREAMS] });
  const { account } = market.bidder.party;
  const write = account.write.bind(account);
  account.write = async (writes) => {
    if (writes[0].collection === NSID.receipt) {
      await market.release();
      await market.expectStatus({ phase: 'Released' });
    }
    return write(writes);
  };
  await market.ask();
  await expect.poll(market.bidder.terminations).toHaveLength(1);
  expect(market.bidder.driver.started).toEqual([]);
});

import { expect, onTestFinished, test, vi } from 'vitest';
import { Repos } from '../../src/atproto/repos.ts';
import { MINUTE, timestamp } from '../../src/host/clock.ts';
import { endorse, nameOperator } from '../../src/market/associate.ts';
import { NSID } from '../../src/market/nsid.ts';
import { vouch } from '../../src/market/vouch.ts';
import { Discovery, ranked } from '../../src/requester/discovery.ts';
import { startMarket } from '../support/market.ts';
import { serve } from '../support/network.ts';
import { newParty } from '../support/party.ts';

/** A relay that lists `dids`, and counts how often it is asked. */
async function relayOf(dids) {
  const relay = await serve(() => ({
    fetch: () => (relay.asked++, Response.json({ repos: dids.map((did) => ({ did })) })),
  }));
  return Object.assign(relay, { asked: 0 });
}

const listRelays = ({ account, clock }, relays) =>
  account.put(NSID.relays, 'self', { $type: NSID.relays, relays, createdAt: timestamp(clock.now()) });

const unregistered = (count) =>
  Array.from(
    { length: count },
    (_, index) =>
      `did:plc:${index
        .toString(2)
        .replace(/./g, (bit) => 'ab'[bit])
        .padStart(24, 'c')}`,
  );

test("a vouch for a team leads to the team's bidder, which no relay lists", async () => {
  const market = await startMarket({ bidders: [{ trusted: false }] });
  const { network, requester, bidder } = market;
  await network.relay.stop();
  const team = await newParty(network);
  await Promise.all([
    endorse(team, bidder.did),
    nameOperator(bidder.party, team.did, { isNamed: true }),
    vouch(requester.party, team.did),
  ]);
  expect((await market.rent()).contract.winner.did).toBe(bidder.did);
});

test('those you trust lead to whom they vouch for and to their relays, which are guarded, capped and remembered', async () => {
  const market = await startMarket({ bidders: [{ trusted: false }, { trusted: false }] });
  const { network, requester, bidders, clock } = market;
  const [friend, stranger] = await Promise.all([newParty(network), newParty(network)]);
  const [theirs, barred, untrusted, surplus] = await Promise.all([[bidders[1].did], [], [], []].map(relayOf));
  const fillers = await Promise.all(Array.from({ length: 6 }, () => relayOf([])));
  // The test's client may dial loopback by its address only.
  const byName = barred.url.replace('127.0.0.1', 'localhost');
  await Promise.all([
    vouch(requester.party, friend.did),
    vouch(friend, bidders[0].did),
    vouch(friend, stranger.did),
    listRelays(friend, [theirs.url, byName, ...fillers.map(({ url }) => url), surplus.url]),
    listRelays(stranger, [untrusted.url]),
  ]);
  const discovery = new Discovery(requester.party, []);
  const warnings = [];
  const expected = { [bidders[0].did]: ['referral'], [bidders[1].did]: ['listed-relay'] };
  expect(Object.fromEntries(ranked(await discovery.far((_, { reason }) => warnings.push(reason))))).toEqual(
    expected,
  );
  expect(warnings).toEqual(['Blocked']);
  expect(Object.fromEntries(ranked(await discovery.far()))).toEqual(expected);
  expect([theirs, barred, untrusted, surplus].map(({ asked }) => asked)).toEqual([1, 0, 0, 0]);
  await clock.advance(MINUTE);
  await discovery.far();
  expect(theirs.asked).toBe(2);
});

test('a long list that is mostly stale is cut down to the living, once', async () => {
  const { requester, bidder } = await startMarket();
  const relay = await relayOf([...unregistered(300), bidder.did]);
  const discovery = new Discovery(requester.party, [relay.url]);
  const listed = () => discovery.near()[1].leads;
  expect(await listed()).toEqual([{ did: bidder.did, source: 'relay' }]);
  expect(await listed()).toHaveLength(1);
  expect(relay.asked).toBe(1);
});

test('strangers on many relays take no place from a bidder that you trust', async () => {
  const dids = unregistered(320);
  const relays = await Promise.all([0, 1, 2, 3, 4].map((n) => relayOf(dids.slice(n * 64, (n + 1) * 64))));
  const market = await startMarket({ relayUrls: relays.map(({ url }) => url) });
  // So that the strangers come first.
  const { list } = Repos.prototype;
  const slowed = vi.spyOn(Repos.prototype, 'list').mockImplementation(async function (...args) {
    await vi.waitUntil(async () => (await market.status()).bids, { timeout: 15_000 });
    return list.apply(this, args);
  });
  onTestFinished(() => slowed.mockRestore());
  expect((await market.rent()).contract.winner.did).toBe(market.bidder.did);
});

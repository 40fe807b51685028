import { expect, onTestFinished, test, vi } from 'vitest';
import { Repos } from '../src/atproto/repos.ts';
import { MINUTE, SECOND } from '../src/host/clock.ts';
import { Bid } from '../src/kinds/bid.ts';
import { NSID } from '../src/market/nsid.ts';
import { publishOffering, withdrawOffering } from '../src/market/offering.ts';
import { vouch } from '../src/market/vouch.ts';
import { survey } from '../src/requester/survey.ts';
import { associate } from './support/association.ts';
import { FakeClock } from './support/clock.ts';
import { FakeDriver } from './support/fake-driver.ts';
import { startMarket } from './support/market.ts';
import { startNetwork } from './support/network.ts';
import { newParty } from './support/party.ts';

const STRANGERS = { trusts: false, trusted: false };

async function refusal(market, name, fields = {}) {
  await market.ask({ bidderDids: [market.bidder.did], ...fields }, name);
  const { reason, message, next } = await market.expectStatus({ phase: 'Failed' }, name);
  return `${reason}: ${message}\n${next}`;
}

test("operators' vouches count on both sides, straight after a refusal that names both directions", async () => {
  const market = await startMarket({ bidders: [STRANGERS] });
  const { network, bidder, requester } = market;
  const [seller, renter] = await Promise.all([newParty(network), newParty(network)]);
  await Promise.all([vouch(seller, renter.did), vouch(renter, seller.did)]);
  const told = await refusal(market, 'a');
  expect(told).toContain(`has not vouched for ${requester.did}, and you have not vouched for it`);
  expect(told).toContain(`"tender vouch ${bidder.did}"`);
  expect(told).toContain(`tender vouch ${requester.did} --as seller`);

  await Promise.all([associate(network, bidder.did, seller), associate(network, requester.did, renter)]);
  await market.rent({ bidderDids: [bidder.did], policy: 'mutuals' }, 'b');
  await renter.account.remove(NSID.association, requester.did);
  expect(await refusal(market, 'c')).toMatch(/^Untrusted/);
  expect(bidder.driver.started).toHaveLength(1);
});

test("the operator's agent is trusted, and still gets no shared kernel", async () => {
  const driver = Object.assign(new FakeDriver(), { sharesKernel: true });
  const market = await startMarket({ bidders: [{ ...STRANGERS, policy: 'only-me', driver }] });
  const { network, bidder, requester } = market;
  const operator = await newParty(network);
  bidder.object = { ...bidder.object, spec: { ...bidder.object.spec, operator: operator.did } };
  await bidder.restart();
  await Promise.all([bidder, requester].map(({ did }) => associate(network, did, operator)));
  expect(await refusal(market, 'a')).toMatch(/^OperatorOnly/);
  expect(driver.started).toEqual([]);
});

test('under mutuals, either side names the vouch that the other lacks', async () => {
  const market = await startMarket({
    bidders: [
      { trusted: false, policy: 'mutuals' },
      { trusts: false, policy: 'open' },
    ],
  });
  const [strict, open] = market.bidders;
  expect(await refusal(market, 'a')).toMatch(
    new RegExp(`wants a vouch from you\nIf you trust it, run: tender vouch ${strict.did}$`),
  );
  expect(await refusal(market, 'b', { bidderDids: [open.did], policy: 'mutuals' })).toMatch(
    new RegExp(`it has not vouched for you\n.*: tender vouch ${market.requester.did} --as ${open.did}$`),
  );
});

test('a lookup that keeps failing on either side denies and says so, and the denial is not remembered', async () => {
  const market = await startMarket({ bidders: [STRANGERS] });
  const { network, bidder, requester } = market;
  const operator = await newParty(network);
  await Promise.all([bidder, requester].map(({ did }) => associate(network, did, operator)));

  async function failure(name, step) {
    await market.ask({ bidderDids: [bidder.did] }, name);
    await market
      .eventually(() => market.clock.advance(step).then(() => market.status(name)))
      .toMatchObject({ phase: 'Failed', reason: 'TrustUnknown' });
    return (await market.status(name)).message;
  }

  bidder.unreadable.add(operator.did);
  expect(await failure('a', SECOND)).toMatch(new RegExp(`the repo of ${operator.did} cannot be read$`));
  bidder.unreadable.clear();
  requester.unreadable.add(operator.did);
  expect(await failure('b', 0)).toMatch(/has bid, .*\(the repo is down\)/);
  expect(bidder.driver.started).toEqual([]);
  requester.unreadable.clear();
  await market.rent({ bidderDids: [bidder.did] }, 'c');
});

test('a lookup that fails once ends no rental: not before the bid, at the bid or at the accept', async () => {
  const market = await startMarket();
  const { get } = Repos.prototype;
  const failed = [];
  const reads = new Map();
  const spy = vi.spyOn(Repos.prototype, 'get').mockImplementation(function (uri) {
    reads.set(uri, (reads.get(uri) ?? 0) + 1);
    if (!uri.includes(NSID.vouch) || ![1, 3].includes(reads.get(uri))) return get.call(this, uri);
    failed.push(uri.split('/')[2]);
    return Promise.reject(new Error('the repo is down'));
  });
  onTestFinished(() => spy.mockRestore());
  await market.ask();
  await market.eventually(market.status).toMatchObject({ phase: 'Held' });
  expect(failed).toEqual([market.bidder.did, market.requester.did, market.bidder.did]);
});

test('a bidder that is stopped in the middle of a lookup turns nobody down', async () => {
  const market = await startMarket();
  const { bidder } = market;
  const { get } = Repos.prototype;
  const stopped = new Promise((resolve) => {
    const spy = vi.spyOn(Repos.prototype, 'get').mockImplementation(function (uri) {
      if (!uri.startsWith(`at://${bidder.did}/${NSID.vouch}/`)) return get.call(this, uri);
      spy.mockRestore();
      resolve(bidder.instance.stop());
      return Promise.reject(new Error('the client is closed'));
    });
    onTestFinished(() => spy.mockRestore());
  });
  await market.ask();
  await stopped;
  expect(await bidder.list(Bid)).toMatchObject([{ status: { phase: 'Pending' } }]);
});

test('a survey tells of every candidate, whatever cannot be read', async () => {
  const network = await startNetwork({ clock: new FakeClock() });
  const [party, stale, gone, live, friend] = await Promise.all([1, 2, 3, 4, 5].map(() => newParty(network)));
  const offer = (bidder) =>
    publishOffering(bidder, { endpoint: 'https://shop.test', maxCpus: 2, flavors: ['node'] });
  await offer(stale);
  await network.clock.advance(5 * MINUTE + 1);
  await Promise.all([offer(gone), offer(live), vouch(party, friend.did), vouch(live, party.did)]);
  await withdrawOffering(gone);
  const nobody = `did:plc:${'a'.repeat(24)}`;
  const options = { party, bidderDids: [stale.did, nobody], relayUrls: [network.relayUrl], own: new Map() };
  const byDid = async () => Object.fromEntries((await survey(options)).items.map((each) => [each.did, each]));

  await expect
    .poll(() => network.clock.advance(100).then(byDid))
    .toMatchObject({
      [stale.did]: {
        sources: ['configured', 'relay'],
        online: false,
        message: expect.stringMatching(/heartbeat.*asked/),
      },
      [gone.did]: { online: false, message: 'has withdrawn its offering' },
      [friend.did]: {
        sources: ['vouch'],
        online: false,
        trusted: { holds: true },
        trusting: { holds: false },
      },
      [nobody]: { message: expect.stringContaining('does not exist') },
      [live.did]: {
        online: true,
        offering: { maxCpus: 2, flavors: ['node'] },
        trusted: { holds: false, next: `If you trust it, run: tender vouch ${live.did}` },
        trusting: { holds: true },
      },
    });

  await Promise.all([network.relay.stop(), network.pds.stop()]);
  const { items, warnings } = await survey(options);
  expect(warnings.toSorted()).toEqual([
    expect.stringContaining('the relay'),
    expect.stringContaining('those you trust'),
    expect.stringContaining('your vouches'),
  ]);
  expect(items[0].online).toBeUndefined();
  expect(items[0].trusted).toEqual({
    policy: 'tangled-vouch',
    message: expect.stringContaining('cannot be read'),
  });
});

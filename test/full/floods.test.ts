import { expect, onTestFinished, test } from 'vitest';
import { generateSecret, importKey } from '../../src/atproto/keys.ts';
import { signServiceToken } from '../../src/atproto/service-auth.ts';
import { xrpcUrl } from '../../src/atproto/xrpc.ts';
import { STRANGERS_AT_ONCE, trimUnsold } from '../../src/bidder/crowding.ts';
import { Cache } from '../../src/control/cache.ts';
import { MINUTE, SECOND } from '../../src/host/clock.ts';
import { Bid } from '../../src/kinds/bid.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { RATES } from '../../src/market/gate.ts';
import { NSID } from '../../src/market/nsid.ts';
import { submitBid, submitRfp } from '../../src/market/submit.ts';
import { removeVouch, vouch } from '../../src/market/vouch.ts';
import { associate } from '../support/association.ts';
import { log } from '../support/log.ts';
import { startMarket } from '../support/market.ts';
import { loopbackHttp } from '../support/network.ts';
import { agree, newParty } from '../support/party.ts';
import { acceptAt, askAt, callee, newRfp } from '../support/peer.ts';
import { streamServer } from '../support/stream-server.ts';

const BY_STREAMS = { delivery: 'streams' };
const times = (length, call) => Promise.allSettled(Array.from({ length }, (_, index) => call(index)));
const admitted = (results) => results.filter(({ reason }) => reason?.status !== 429).length;

async function postRfp({ network, bidder }, token, { uri, cid }) {
  const request = {
    method: 'POST',
    headers: { authorization: `Bearer ${token}` },
    body: JSON.stringify({ rfpUri: uri, rfpCid: cid }),
  };
  return network.http.request(xrpcUrl(bidder.url, NSID.submitRfp), request);
}

async function trimBeyond({ bidder, clock }, most) {
  const runtime = { store: bidder.store, clock, log };
  const cache = new Cache(runtime, Bid);
  onTestFinished(() => cache.stop());
  trimUnsold({ runtime }, cache, most);
  await cache.start();
}

test('a flood of RFPs from one DID is cut off with a time to come back, and leaves few Bids and no machine', async () => {
  const market = await startMarket();
  const { bidder, network, clock } = market;
  const stranger = await newParty(network);
  await trimBeyond(market, 8);
  await market.rent();

  const [allowed] = RATES.requests.stranger;
  const results = [];
  for (let sent = 0; sent < allowed + 10; sent += 5)
    results.push(...(await times(5, () => askAt(bidder, stranger))));
  expect(admitted(results)).toBe(allowed);
  const [token, rfp] = await Promise.all([
    stranger.account.serviceToken(bidder.did, NSID.submitRfp),
    newRfp(stranger),
  ]);
  expect(await postRfp(market, token, rfp)).toMatchObject({ status: 429, headers: { 'retry-after': '1' } });
  await clock.advance(SECOND);
  expect((await postRfp(market, token, rfp)).status).toBe(200);

  await expect.poll(async () => (await bidder.list(Bid)).length).toBeLessThanOrEqual(8 + 1);
  await market.rent({}, 'b');
  expect((await market.status()).phase).toBe('Held');
  expect(await network.repos.list(bidder.did, NSID.bid)).toHaveLength(2);
  expect(bidder.driver.started).toHaveLength(2);
});

test('a flood of RFPs by streams is cut off as one by calls is, and holds up no rental', async () => {
  const market = await startMarket({ requester: BY_STREAMS, bidders: [BY_STREAMS] });
  const { bidder, network } = market;
  const stranger = await newParty(network);
  const [allowed] = RATES.requests.stranger;
  await times(4 * allowed, () => newRfp(stranger));
  await market.rent();
  const judged = async () =>
    (await bidder.list(Bid)).filter(({ spec }) => spec.requesterDid === stranger.did);
  await expect.poll(judged).toHaveLength(allowed);
  await market.release();
  await market.expectStatus({ phase: 'Released' });
  expect(await judged()).toHaveLength(allowed);
  expect(await network.repos.list(bidder.did, NSID.bid)).toHaveLength(1);
});

test("a trusted renter's burst by streams gets a bid on every request, however fast they come", async () => {
  let server;
  const follow = async ({ clock }) => [
    { protocol: 'firehose', url: (server = await streamServer(clock)).url },
  ];
  const { bidder, requester, network } = await startMarket({ bidders: [BY_STREAMS], follow });
  // As many as an Infra has entries.
  for (const { value } of await times(256, () => newRfp(requester.party))) server.announce(value);
  await expect
    .poll(async () => (await network.repos.list(bidder.did, NSID.bid)).length, {
      interval: 500,
      timeout: MINUTE,
    })
    .toBe(256);
});

test("a renter's oldest open bids are trimmed, and neither its sale nor another's bid is", async () => {
  const market = await startMarket({ bidders: [{ sharedKernel: 'Trusted' }] });
  const { bidder, requester, network, clock } = market;
  await trimBeyond(market, 4);
  const friend = await newParty(network);
  await vouch(bidder.party, friend.did);
  await market.rent();
  const asked = [];
  for (const renter of [friend, ...Array(6).fill(requester.party)]) {
    asked.push((await askAt(bidder, renter)).rfp);
    await clock.advance(SECOND);
  }
  const open = async () =>
    new Set(
      (await bidder.list(Bid)).flatMap(({ spec, status }) =>
        status.phase === 'Offered' ? spec.rfp.uri : [],
      ),
    );
  await expect.poll(open).toEqual(new Set([asked[0], ...asked.slice(-4)].map(({ uri }) => uri)));
  await expect(acceptAt(bidder, requester.party, asked[1])).rejects.toMatchObject({ status: 400 });
  await acceptAt(bidder, requester.party, asked.at(-1));
  await expect.poll(() => bidder.driver.machines.size).toBe(2);
});

test('once strangers have used up all that is theirs, a vouched renter still rents, and one with no vouch left still releases', async () => {
  const market = await startMarket({ bidders: [{ sharedKernel: 'Trusted' }] });
  const { bidder, requester, network } = market;
  await market.rent();
  await removeVouch(bidder.party, requester.did);
  const friend = await newParty(network);
  await vouch(bidder.party, friend.did);
  await bidder.restart();

  // Tokens of DIDs that our own directory does not have. Each would cost a lookup.
  const key = await importKey(generateSecret());
  const rfp = await newRfp(friend);
  const nobody = (index) =>
    `did:plc:${index
      .toString(6)
      .replace(/\d/g, (digit) => 'abcdef'[digit])
      .padStart(24, 'z')}`;
  const claims = { aud: bidder.did, lxm: NSID.submitRfp, exp: market.clock.now() / SECOND + 60 };
  const [lookups] = RATES.lookups.strangers;
  const replies = await times(lookups, async (index) =>
    postRfp(market, await signServiceToken(key, { ...claims, iss: nobody(index) }), rfp),
  );
  expect(new Set(replies.map(({ value }) => value.status))).toEqual(new Set([401, 429]));
  const { gate } = bidder.instance.party;
  for (const purpose of ['requests', 'events']) {
    const [shared] = RATES[purpose].strangers;
    expect(admitted(await times(shared + 1, (index) => gate.admit(purpose, nobody(index))))).toBe(shared);
  }

  expect(await submitRfp(friend, callee(bidder), rfp)).toEqual({});
  await market.release();
  await market.expectStatus({ phase: 'Released' });
});

test("a burst from a trusted operator's agent gets through, though it has never been seen", async () => {
  const { bidder, network } = await startMarket();
  const [operator, agent] = await Promise.all([newParty(network), newParty(network)]);
  await Promise.all([vouch(bidder.party, operator.did), associate(network, agent.did, operator)]);
  const { gate } = bidder.instance.party;
  for (const purpose of ['requests', 'offers', 'accepts'])
    expect(admitted(await times(1000, () => gate.admit(purpose, agent.did)))).toBe(1000);
  await expect(gate.admit('offers', agent.did)).rejects.toMatchObject({ status: 429 });
});

test('a bidder that is open to all writes only a few bids for one stranger', async () => {
  const { bidder, network } = await startMarket({ bidders: [{ policy: 'open', sharedKernel: 'Trusted' }] });
  const stranger = await newParty(network);
  const [allowed] = RATES.offers.stranger;
  const results = await times(allowed + 2, () => askAt(bidder, stranger));
  expect(results.flatMap(({ value }) => value.declined?.code ?? [])).toEqual(['Busy', 'Busy']);
  expect(await network.repos.list(bidder.did, NSID.bid)).toHaveLength(allowed);
});

test('a bidder limits its bids for a friend, but not for its operator', async () => {
  const { bidder, network } = await startMarket();
  const [friend, operator] = await Promise.all([newParty(network), newParty(network)]);
  await Promise.all([friend, operator].map(({ did }) => vouch(bidder.party, did)));
  bidder.object.spec.operator = operator.did;
  await bidder.restart();
  const { gate } = bidder.instance.party;
  for (const { did } of [friend, operator])
    await times(2 * RATES.offers.known[0], () => gate.admit('offers', did));
  expect((await askAt(bidder, friend)).declined?.code).toBe('Busy');
  expect((await askAt(bidder, operator)).declined).toBeUndefined();
});

test('strangers whose lookups hang hold up no rental and no release', async () => {
  const market = await startMarket();
  const { bidder, network } = market;
  const strangers = await Promise.all([1, 2].map(() => newParty({ ...network, http: loopbackHttp() })));
  const { directory } = bidder.instance.party;
  const resolve = directory.resolve.bind(directory);
  const hung = new EventTarget();
  const ended = new Promise((end) => hung.addEventListener('end', end));
  let waiting = 0;
  directory.resolve = async (did, options) => {
    if (options?.fresh && strangers.some((each) => each.did === did)) await (waiting++, ended);
    return resolve(did, options);
  };
  const flood = times(2 * STRANGERS_AT_ONCE + 2, (index) => askAt(bidder, strangers[index % 2]));
  await expect.poll(() => bidder.list(Bid)).toHaveLength(2 * STRANGERS_AT_ONCE + 2);

  await market.rent();
  await market.release();
  await market.expectStatus({ phase: 'Released' });
  expect(waiting).toBe(STRANGERS_AT_ONCE);
  hung.dispatchEvent(new Event('end'));
  await market.clock.advance(5 * SECOND);
  await flood;
});

test("a requester cuts off a stranger's flood of bids, and goes on renting", async () => {
  const market = await startMarket();
  const stranger = await newParty(market.network);
  const { bid } = await agree(market.requester.party, stranger);
  const [allowed] = RATES.bids.stranger;
  expect(admitted(await times(allowed + 5, () => submitBid(stranger, callee(market.requester), bid)))).toBe(
    allowed,
  );
  await market.rent();
});

test("a trusted renter's burst of 300 rentals goes through, and so do their releases", async () => {
  const market = await startMarket({ bidders: [{ capacity: { cpus: 300, mem: '300G', disk: '3T' } }] });
  const names = Array.from({ length: 300 }, (_, index) => `a${index}`);
  async function phases() {
    // On a busy host a call can time out, and its retry needs time to pass.
    await market.clock.advance(SECOND / 2);
    const contracts = await market.requester.list(ComputeContract);
    // So that a failure says what the stragglers wait for.
    const stateOf = ({ phase, reason, message }) => (phase === reason ? phase : `${phase}: ${message}`);
    return new Set(contracts.map(({ status }) => stateOf(status)));
  }
  // It is about a minute of CPU, of which a busy host gives it a fraction.
  const patient = { interval: 500, timeout: 5 * MINUTE };
  await Promise.all(names.map((name) => market.ask({}, name)));
  await expect.poll(phases, patient).toEqual(new Set(['Held']));
  await Promise.all(names.map(market.release));
  await expect.poll(phases, patient).toEqual(new Set(['Released']));
});

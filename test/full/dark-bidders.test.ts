import { expect, onTestFinished, test } from 'vitest';
import { Cache } from '../../src/control/cache.ts';
import { HOUR, MINUTE, SECOND } from '../../src/host/clock.ts';
import { infraController } from '../../src/infra/controller.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { needsDaemon } from '../../src/kinds/contract-phase.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { Pds } from '../../src/kinds/network.ts';
import { NSID } from '../../src/market/nsid.ts';
import { readUsage } from '../../src/market/usage-reader.ts';
import { log } from '../support/log.ts';
import { BY_TEST, keyOf, startMarket } from '../support/market.ts';

async function startDarkMarket(options) {
  const market = await startMarket(options);
  const { clock, requester } = market;
  // The watch sets its next timer when a look is over.
  const looks = new Set();
  const after = clock.after.bind(clock);
  clock.after = (ms, callback) => {
    const isLook = new Error().stack.includes('Darkness.run');
    const token = {};
    if (isLook) looks.add(token);
    const cancel = after(ms, () => (looks.delete(token), callback()));
    return () => (looks.delete(token), cancel());
  };
  await requester.restart();
  return {
    ...market,
    /** Lets each look end before time moves on. */
    async pass(minutes) {
      for (let i = 0; i < minutes * 2; i++) {
        await clock.advance(30 * SECOND);
        await expect.poll(() => looks.size, { interval: 2 }).toBe(1);
      }
    },
    abandon: (name = 'a') =>
      requester.store.patch(ComputeContract, keyOf(name), { spec: { abandon: true } }, BY_TEST),
    contracts: () => requester.list(ComputeContract),
  };
}

async function runInfras(market) {
  const runtime = { store: market.requester.store, clock: market.clock, log };
  const contracts = new Cache(runtime, ComputeContract);
  const controller = infraController(runtime, Infra, contracts);
  await contracts.start();
  await controller.start();
  onTestFinished(() => (contracts.stop(), controller.stop()));
  return controller;
}

async function withInfra(market, entry) {
  const controller = await runInfras(market);
  const spec = { contracts: [{ name: 'vm', state: 'Requested', ...entry }] };
  await market.requester.store.create(Infra, { metadata: keyOf('web'), spec }, BY_TEST);
  const { contract } = await market.expectStatus({ phase: 'Held' }, 'infra-web-vm');
  return {
    winner: market.bidders.find(({ did }) => did === contract.winner.did),
    receipt: contract.receipt,
    controller,
  };
}

async function hoursOf({ party }, side, until) {
  const { total, problems } = await readUsage(party, side, { since: -Infinity, until });
  expect(problems).toEqual([]);
  return total.hours;
}

test('a dead bidder is dark after five minutes and not before, through a restart, until it is back', async () => {
  const market = await startDarkMarket();
  await market.rent();
  await market.pass(2);
  await market.bidder.kill();
  const diedAt = market.clock.now();
  await market.pass(5);
  expect((await market.status()).dark).toBeUndefined();
  await market.pass(2);
  const { dark, conditions } = await market.expectStatus({ phase: 'Held', reason: 'BidderDark' });
  expect(Math.abs(Date.parse(dark.since) - diedAt)).toBeLessThanOrEqual(MINUTE);
  expect(dark.givenUpAt).toBeUndefined();
  expect(conditions.find(({ type }) => type === 'BidderDark')).toMatchObject({
    status: 'True',
    message: expect.stringMatching(`${dark.since}.*tender release --force a`),
  });

  await market.requester.restart();
  await market.pass(12);
  await market.expectStatus({ phase: 'Held', dark: { since: dark.since, givenUpAt: expect.any(String) } });
  await market.bidder.restart();
  await market.pass(1);
  expect((await market.expectStatus({ phase: 'Held', reason: 'Held' })).dark).toBeUndefined();
  expect(market.bidder.driver.machines.size).toBe(1);
});

test('a bidder is looked at once a minute, whatever the number of its contracts', async () => {
  const market = await startDarkMarket();
  for (const name of ['a', 'b', 'c']) await market.rent({}, name);
  let reads = 0;
  const { repos } = market.requester.instance.party;
  market.requester.instance.party.repos = {
    get: (uri) => ((reads += Number(uri.includes(NSID.heartbeat))), repos.get(uri)),
  };
  await market.pass(3);
  expect(reads).toBe(3);
});

test('our own outage, sleep and clock jumps make no bidder dark', async () => {
  const market = await startDarkMarket();
  await market.rent();
  await market.pass(1);
  await market.bidder.kill();
  await market.network.pds.stop();
  await market.pass(15);
  await market.network.pds.start();
  for (const jump of [HOUR, -HOUR / 2, HOUR]) {
    await market.pass(4);
    market.clock.sleep(jump);
  }
  await market.pass(4);
  expect((await market.status()).dark).toBeUndefined();
  await market.pass(3);
  await market.expectStatus({ reason: 'BidderDark' });
});

test('a bidder that answers is not dark for want of a repo, and is once its host has gone too', async () => {
  const market = await startDarkMarket();
  await market.rent();
  market.requester.unreadable.add(market.bidder.did);
  await market.pass(8);
  expect((await market.status()).dark).toBeUndefined();
  const { party } = market.requester.instance;
  const { repos } = party;
  party.repos = {
    get: (uri) => (uri.includes(market.bidder.did) ? party.http.request(market.bidder.url) : repos.get(uri)),
  };
  await market.bidder.kill();
  await market.pass(7);
  await market.expectStatus({ reason: 'BidderDark' });
});

test('a bidder that never had a heartbeat is judged by its endpoint', async () => {
  const market = await startDarkMarket();
  await market.rent();
  const { party } = market.requester.instance;
  const { repos } = party;
  party.repos = { get: async (uri) => (uri.includes(NSID.heartbeat) ? undefined : repos.get(uri)) };
  await market.pass(8);
  expect((await market.status()).dark).toBeUndefined();
  await market.bidder.kill();
  await market.pass(7);
  await market.expectStatus({ reason: 'BidderDark' });
});

test("a market's own host gives a bidder up only while another is heard", async () => {
  const market = await startDarkMarket({ bidders: [{}, {}] });
  const [first, second] = market.bidders;
  const spec = { plcRef: { name: 'plc' } };
  await market.requester.store.create(Pds, { metadata: keyOf('pds'), spec }, BY_TEST);
  await market.rent({ bidderDids: [first.did] });
  await Promise.all([first.kill(), second.kill()]);
  await market.pass(20);
  expect((await market.expectStatus({ reason: 'BidderDark' })).dark.givenUpAt).toBeUndefined();
  await second.restart();
  await market.pass(12);
  await market.expectStatus({ dark: { givenUpAt: expect.any(String) } });
});

test('usage stops at the last heartbeat, and at the release once the bidder is back, for both sides', async () => {
  const market = await startDarkMarket();
  const { requester, bidder, clock } = market;
  const start = Date.parse((await market.rent()).contract.timestamps.receipt);
  await market.pass(3);
  await bidder.kill();
  await market.pass(8);
  const [beat] = await market.network.repos.list(bidder.did, NSID.heartbeat);
  const both = async () => [
    await hoursOf(requester, 'rented', clock.now()),
    await hoursOf(bidder, 'sold', clock.now()),
  ];
  expect(await both()).toEqual(Array(2).fill((Date.parse(beat.value.createdAt) - start) / HOUR));

  await market.abandon();
  await market.expectStatus({ phase: 'Abandoned', release: { publishedAt: expect.any(String) } });
  await market.pass(5);
  await bidder.restart();
  await market.eventually(market.status).toMatchObject({ phase: 'Released' });
  expect(await both()).toEqual(Array(2).fill((11 * MINUTE) / HOUR));
});

test('an OnFailure entry is rented from another bidder, and the old rental stays on record until it ends', async () => {
  const market = await startDarkMarket({ bidders: [{}, {}] });
  const { winner, receipt } = await withInfra(market, { restartPolicy: 'OnFailure' });
  const other = market.bidders.find((each) => each !== winner);
  await winner.kill();
  await market.pass(10);
  expect(other.driver.machines.size).toBe(0);
  await market.pass(2);
  await market
    .eventually(() => market.status('infra-web-vm'))
    .toMatchObject({ phase: 'Held', contract: { winner: { did: other.did } } });
  const record = (await market.contracts()).find(({ metadata }) => metadata.name !== 'infra-web-vm');
  expect(record.metadata.name).toMatch(/^infra-web-vm-abandoned-\w{6}$/);
  expect(record.status).toMatchObject({ phase: 'Abandoned', contract: { receipt } });
  expect(winner.driver.machines.size).toBe(1);

  await winner.restart();
  await market.eventually(() => market.status(record.metadata.name)).toMatchObject({ phase: 'Released' });
  expect([winner.driver.machines.size, other.driver.machines.size]).toEqual([0, 1]);
});

test('any other entry keeps its machine, and a dead bidder delays the deletion of its Infra by ten minutes', async () => {
  const market = await startDarkMarket();
  const { store } = market.requester;
  await withInfra(market);
  await market.bidder.kill();
  await market.pass(8);
  await store.delete(Infra, keyOf('web'));
  await market.expectStatus({ phase: 'Releasing', reason: 'BidderDark' }, 'infra-web-vm');
  await market.pass(4);
  await market.eventually(() => store.get(Infra, keyOf('web'))).toBeUndefined();
  expect(await market.contracts()).toMatchObject([{ status: { phase: 'Abandoned' } }]);
});

test('an entry whose contract was set aside behind its back is not called released until the bidder has signed', async () => {
  const market = await startDarkMarket();
  const { store } = market.requester;
  const { controller } = await withInfra(market);
  const phase = async () => (await store.get(Infra, keyOf('web'))).status.contracts[0].phase;
  await expect.poll(phase).toBe('Deployed');
  await Promise.all([controller.stop(), market.bidder.kill()]);
  await market.abandon('infra-web-vm');
  await store.delete(ComputeContract, keyOf('infra-web-vm'));
  await market.eventually(() => market.status('infra-web-vm')).toBeUndefined();

  await runInfras(market);
  await expect.poll(phase).not.toBe('Deployed');
  expect(await phase()).toBe('Abandoned');
  await market.bidder.restart();
  await market.eventually(phase).toBe('Released');
  await market.expectNothingLeft();
});

test.each([1, 2, 3, 4])('a crash at write %i of setting a contract aside loses no record', async (fatal) => {
  const market = await startDarkMarket();
  const { requester } = market;
  const { contract } = await market.rent();
  await market.bidder.kill();
  await market.abandon();
  await market.expectStatus({ phase: 'Abandoned', release: { publishedAt: expect.any(String) } });
  let writes = 0;
  requester.onWrite = async (write) => {
    const result = await write();
    if (++writes === fatal) void requester.kill();
    return result;
  };
  await requester.store.delete(ComputeContract, keyOf('a'));
  await market.eventually(() => requester.instance).toBeUndefined();
  await requester.restart();
  await market.eventually(market.contracts).toMatchObject([
    {
      metadata: { name: expect.stringMatching(/^a-abandoned-/) },
      status: { phase: 'Abandoned', contract },
    },
  ]);
  await market.bidder.restart();
  await market.eventually(market.contracts).toMatchObject([{ status: { phase: 'Released' } }]);
  await market.expectNothingLeft();
});

test('the record needs no daemon, and can be deleted only once its time is up', async () => {
  const market = await startDarkMarket();
  const { store } = market.requester;
  await market.rent({ ttlSeconds: 180 });
  await market.bidder.kill();
  await market.abandon();
  await store.delete(ComputeContract, keyOf('a'));
  const isOut = { spec: { abandon: true }, status: { release: { publishedAt: expect.any(String) } } };
  await market.eventually(() => market.status()).toBeUndefined();
  await market.eventually(market.contracts).toMatchObject([isOut]);
  const [record] = await market.contracts();
  expect(needsDaemon(record, market.clock.now())).toBe(false);
  await store.delete(ComputeContract, record.metadata);
  await market.pass(2);
  expect(await market.contracts()).toHaveLength(1);
  await market.pass(2);
  await market.eventually(market.contracts).toEqual([]);
});

test('abandoning frees a share of the quotas only once the bidder is dark', async () => {
  const market = await startDarkMarket({ bidders: [{}, {}], requester: { quotas: { machines: 1 } } });
  const [first, second] = market.bidders;
  await market.rent({ bidderDids: [first.did] });
  await first.kill();
  await market.abandon();
  await market.ask({ bidderDids: [second.did] }, 'b');
  await market.pass(4);
  await market.expectStatus({ phase: 'Abandoned' });
  expect(await market.status('b')).toMatchObject({ phase: 'Pending', reason: 'OverQuota' });
  await market.pass(3);
  await market.eventually(() => market.status('b')).toMatchObject({ phase: 'Held' });
});

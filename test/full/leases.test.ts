import { setTimeout as turn } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Repos } from '../../src/atproto/repos.ts';
import { expiryController } from '../../src/bidder/expiry.ts';
import { HOUR, MINUTE, SECOND, timestamp } from '../../src/host/clock.ts';
import { Bid } from '../../src/kinds/bid.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { endOf } from '../../src/kinds/lease-terms.ts';
import { Bidder, Requester } from '../../src/kinds/parties.ts';
import { quotas } from '../../src/kinds/quotas.ts';
import { publishLease } from '../../src/market/lease.ts';
import { NSID } from '../../src/market/nsid.ts';
import { publishHeartbeat } from '../../src/market/offering.ts';
import { renewLeases } from '../../src/market/submit.ts';
import { readUsage } from '../../src/market/usage-reader.ts';
import { log } from '../support/log.ts';
import { BY_TEST, keyOf, startMarket } from '../support/market.ts';

const DAY = 24 * HOUR;
const STREAMS = { requester: { delivery: 'streams' }, bidders: [{ delivery: 'streams' }] };

async function start(options) {
  const market = await startMarket(options);
  const { clock, requester, bidder, network } = market;
  const bid = async () => (await bidder.list(Bid)).find(({ status }) => status.receipt);
  return Object.assign(market, {
    bid,
    running: () => bidder.driver.machines.size,
    records: (side, nsid) => network.repos.list(side.did, nsid),
    /** Time passes with everyone awake, in steps between which real sockets get their turn. */
    async pass(ms, step = 2 * SECOND) {
      for (let left = ms; left > 0; left -= step)
        await clock.advance(Math.min(step, left)).then(() => turn(8));
    },
    /** As `eventually`, for what takes minutes. */
    soon: (read) => expect.poll(() => clock.advance(SECOND).then(read), { interval: 8, timeout: 30_000 }),
    async extend(ms, name = 'a') {
      const extendTo = timestamp(clock.now() + ms);
      await requester.store.patch(ComputeContract, keyOf(name), { spec: { extendTo } }, BY_TEST);
      await market
        .eventually(() => market.status(name))
        .toMatchObject({ extension: { extendTo, answeredAt: expect.any(String) } });
      return { extendTo, ...(await market.status(name)) };
    },
    adjust: async (side, kind, spec) =>
      side.instance.adjust(await side.store.patch(kind, side.object.metadata, { spec }, BY_TEST)),
    call: (party, renewals) => renewLeases(party, { did: bidder.did, service: bidder.url }, renewals),
    async hours() {
      const query = { since: 0, until: clock.now() };
      const [rented, sold] = await Promise.all([
        readUsage(requester.party, 'rented', query),
        readUsage(bidder.party, 'sold', query),
      ]);
      expect([rented.problems, sold.problems]).toEqual([[], []]);
      expect(rented.total).toEqual(sold.total);
      return rented.total.hours;
    },
  });
}

test('short leases are renewed together with no record, and lapse once the renter has vanished', async () => {
  const market = await start();
  const { requester, bidder, clock } = market;
  await market.rent({ graceSeconds: 60 }, 'a');
  await market.pass(10 * SECOND);
  await market.rent({ graceSeconds: 60 }, 'b');
  await market.rent({}, 'held');
  await market.pass(3 * MINUTE);
  const [a, b] = [await market.status('a'), await market.status('b')];
  expect(a).toMatchObject({ reason: 'Held', lease: { graceSeconds: 60, renewedAt: b.lease.renewedAt } });
  expect(clock.now() - Date.parse(a.lease.renewedAt)).toBeLessThan(30 * SECOND);
  for (const side of [requester, bidder])
    for (const nsid of [NSID.lease, NSID.renewal]) expect(await market.records(side, nsid)).toEqual([]);

  await requester.kill();
  await market.pass(Date.parse(a.lease.renewedAt) + 58 * SECOND - clock.now());
  expect(market.running()).toBe(3);
  await market.pass(30 * SECOND);
  await expect.poll(market.running).toBe(1);

  // A renewal that comes late revives nothing.
  expect(await market.call(requester.party, { renew: [a.contract.receipt.uri] })).toEqual([]);
  await requester.restart();
  await market.expectStatus({ phase: 'Released', reason: 'LeaseLapsed' });
  expect(await market.status('held')).toMatchObject({ phase: 'Held' });
  await market.hours();
});

test.each([
  ['down', async ({ bidder, clock }) => (await bidder.kill(), clock.sleep(HOUR), bidder.restart())],
  ['asleep', ({ clock }) => clock.sleep(HOUR)],
])('a bidder that was %s gives a whole grace, and no more', async (_, beAway) => {
  const market = await start();
  await market.rent({ graceSeconds: 60 });
  await market.requester.kill();
  await market.pass(40 * SECOND);
  await beAway(market);
  await market.pass(56 * SECOND);
  expect(market.running()).toBe(1);
  await market.pass(30 * SECOND);
  await expect.poll(market.running).toBe(0);
});

test('a bidder that is cut off ends nothing until its renters have had a grace', async () => {
  const market = await start();
  const { requester, bidder } = market;
  await market.rent({ graceSeconds: 60 });
  await requester.kill();
  bidder.unreadable = new Set([requester.did, bidder.did]);
  await market.pass(18 * MINUTE, 10 * SECOND);
  bidder.unreadable = new Set();
  await market.pass(40 * SECOND);
  expect(market.running()).toBe(1);
  await market.pass(40 * SECOND);
  await expect.poll(market.running).toBe(0);
});

test('a renter whose PDS is down is waited for, though not for ever', async () => {
  const market = await start();
  await market.rent({ graceSeconds: 60 });
  await market.requester.kill();
  market.bidder.unreadable.add(market.requester.did);
  await market.pass(15 * MINUTE, 10 * SECOND);
  expect(market.running()).toBe(1);
  await market.pass(2 * MINUTE, 10 * SECOND);
  await expect.poll(market.running).toBe(0);
});

test('a failing renewal shows, with the end that it leads to, and passes when the bidder is back', async () => {
  const market = await start();
  const { contract } = await market.rent({ graceSeconds: 60 });
  await market.bidder.kill();
  await market.soon(market.status).toMatchObject({ phase: 'Held', reason: 'RenewalFailing' });
  const failing = await market.status();
  expect(failing.lease.renewedAt).toBeUndefined();
  expect(endOf(failing)).toBe(timestamp(Date.parse(contract.timestamps.receipt) + MINUTE));
  await market.bidder.restart();
  await market
    .soon(market.status)
    .toMatchObject({ reason: 'Held', lease: { renewedAt: expect.any(String) } });
  expect(endOf(await market.status())).toBe(failing.expiresAt);
});

test('by streams, one overwritten record renews all, and an extension needs no call', async () => {
  const market = await start(STREAMS);
  const { requester } = market;
  for (const name of ['a', 'b']) {
    await market.ask({ graceSeconds: 10, ttlSeconds: 3600 }, name);
    await market
      .eventually(() => market.status(name))
      .toMatchObject({ phase: 'Held', lease: { graceSeconds: 180 } });
  }
  const { extendTo, expiresAt } = await market.extend(2 * HOUR);
  expect(expiresAt).toBe(extendTo);
  await market.pass(8 * MINUTE, 4 * SECOND);
  expect(market.running()).toBe(2);
  expect(await market.records(requester, NSID.renewal)).toMatchObject([
    { value: { receipts: { length: 2 } } },
  ]);
  await requester.kill();
  await market.pass(5 * MINUTE, 4 * SECOND);
  await expect.poll(market.running).toBe(0);
});

test('with a bidder that takes no renewals the fixed expiry applies, in full', async () => {
  const market = await start();
  const { bidder, clock } = market;
  // As the last release, which knows nothing of leases, stores a sale.
  bidder.onWrite = (write, _kind, draft) => (delete draft?.status?.lease, write());
  const status = await market.rent({ graceSeconds: 10, renew: true });
  expect(status.lease).toBeUndefined();
  expect(status.expiresAt).toBe(timestamp(clock.now() + DAY));
  expect(await market.extend(2 * DAY)).toMatchObject({
    expiresAt: status.expiresAt,
    reason: 'Held',
    extension: { refusal: { reason: 'NotRenewable' } },
  });
  await market.requester.kill();
  await market.pass(MINUTE);
  expect(market.running()).toBe(1);
  expect(await market.records(market.requester, NSID.lease)).toEqual([]);
});

test('a rolling lease is renewed on waking, in one record a side, and usage follows it', async () => {
  const market = await start();
  const { requester, bidder, clock } = market;
  await market.rent({ renew: true });
  // The last sleep outlasts the lease, but the bidder slept too.
  for (const hours of [7, 17, 12, 40]) {
    clock.sleep(hours * HOUR);
    const woke = clock.now();
    await market
      .eventually(async () => Date.parse((await market.status()).expiresAt))
      .toBeGreaterThanOrEqual(woke + DAY);
    expect(clock.now() - woke).toBeLessThan(MINUTE);
  }
  expect(await market.status()).toMatchObject({
    phase: 'Held',
    reason: 'Held',
    expiresAt: (await market.bid()).status.expiresAt,
  });
  for (const side of [requester, bidder]) expect(await market.records(side, NSID.lease)).toHaveLength(1);
  // Usage stops at a stale heartbeat.
  await publishHeartbeat(bidder.party);
  expect(await market.hours()).toBeCloseTo(76, 1);

  await requester.kill();
  clock.sleep(30 * HOUR);
  await market.pass(4 * MINUTE, 4 * SECOND);
  expect(market.running()).toBe(1);
  await market.pass(2 * MINUTE, 4 * SECOND);
  await expect.poll(bidder.terminations).toMatchObject([{ value: { reason: 'expired' } }]);
  expect(await market.hours()).toBeCloseTo(100, 1);
});

test('a rolling lease outlasts a sleep that begins in the middle of a pass', async () => {
  const market = await start();
  const { requester, clock } = market;
  await market.rent({ renew: true });
  const woke = clock.now() + 40 * HOUR;
  const reads = vi.spyOn(Repos.prototype, 'get').mockImplementationOnce(function (...args) {
    clock.sleep(40 * HOUR);
    return this.get(...args);
  });
  onTestFinished(() => reads.mockRestore());
  await requester.store.patch(ComputeContract, keyOf('a'), { spec: { extendTo: timestamp(0) } }, BY_TEST);
  await expect.poll(() => clock.now()).toBe(woke);
  await market
    .eventually(async () => Date.parse((await market.status()).expiresAt))
    .toBeGreaterThanOrEqual(woke + DAY);
  expect([(await market.status()).phase, market.running()]).toEqual(['Held', 1]);
});

test("the bidder's longest lifetime bounds a rolling lease", async () => {
  const market = await start({ bidders: [{ maxLifetimeSeconds: 30 * 3600 }] });
  const limit = timestamp(market.clock.now() + 30 * HOUR);
  await market.rent({ renew: true });
  market.clock.sleep(10 * HOUR);
  await market.eventually(market.status).toMatchObject({
    phase: 'Held',
    reason: 'RenewalRefused',
    expiresAt: limit,
    message: expect.stringContaining('at most'),
  });
  market.clock.sleep(20 * HOUR);
  await market.soon(market.status).toMatchObject({ phase: 'Released' });
  await market.expectNothingLeft();
});

test("a member's quota bounds both kinds of extension", async () => {
  const market = await start();
  await market.adjust(market.requester, Requester, { quotas: quotas.parse({ lifetimeSeconds: 30 * 3600 }) });
  const limit = timestamp(market.clock.now() + 30 * HOUR);
  const { expiresAt } = await market.rent({ renew: true });
  expect(await market.extend(31 * HOUR)).toMatchObject({
    expiresAt,
    extension: { refusal: { reason: 'OverQuota' } },
  });
  market.clock.sleep(10 * HOUR);
  await market.eventually(market.status).toMatchObject({ expiresAt: limit });
  market.clock.sleep(3 * HOUR);
  await market.eventually(market.status).toMatchObject({ expiresAt: limit, reason: 'RenewalRefused' });
});

test('an extension is given in full or refused with the reason, and then the machine lasts just that long', async () => {
  const market = await start({ bidders: [{ maxLifetimeSeconds: 5 * 3600 }] });
  const { bidder, clock } = market;
  const { expiresAt } = await market.rent({ ttlSeconds: 3600 });
  expect(await market.extend(6 * HOUR)).toMatchObject({
    expiresAt,
    reason: 'Held',
    extension: { refusal: { reason: 'TooLong' } },
  });
  await market.adjust(bidder, Bidder, { suspendParticipation: true });
  expect(await market.extend(3 * HOUR)).toMatchObject({
    expiresAt,
    extension: { refusal: { reason: 'Draining' } },
  });
  await market.adjust(bidder, Bidder, { suspendParticipation: false });
  const extended = await market.extend(3 * HOUR);
  expect(extended.expiresAt).toBe(extended.extendTo);

  await market.requester.kill();
  clock.sleep(3 * HOUR - 2 * MINUTE);
  await market.pass(MINUTE, 4 * SECOND);
  expect(market.running()).toBe(1);
  await market
    .soon(bidder.terminations)
    .toMatchObject([{ value: { reason: 'expired', observedAt: extended.expiresAt } }]);
  expect(await market.hours()).toBeCloseTo(3, 1);
});

test('an expiry that the bidder could not store is neither confirmed nor believed', async () => {
  const market = await start();
  const { requester, bidder, clock } = market;
  const { expiresAt } = await market.rent({ ttlSeconds: 3600 });
  bidder.onWrite = (write, _kind, draft) =>
    draft?.status?.extension ? Promise.reject(new Error('disk full')) : write();
  const extendTo = timestamp(clock.now() + 2 * HOUR);
  await requester.store.patch(ComputeContract, keyOf('a'), { spec: { extendTo } }, BY_TEST);
  await market.soon(market.status).toMatchObject({ expiresAt, reason: 'RenewalFailing' });
  expect(await market.records(bidder, NSID.lease)).toEqual([]);
  bidder.onWrite = undefined;
  await Promise.all([requester.restart(), bidder.restart()]);
  await market.soon(market.status).toMatchObject({ expiresAt: extendTo, reason: 'Held' });
});

test('only the requester renews, no request shortens a lease, and a bidder alone cannot lengthen usage', async () => {
  const market = await start({ bidders: [{}, { trusted: false }] });
  const { requester, bidder, bidders, clock } = market;
  const { contract, expiresAt } = await market.rent({ graceSeconds: 600, ttlSeconds: 3600 });
  const { receipt } = contract;
  const ask = (party, ms) =>
    publishLease(party, receipt, { expiresAt: timestamp(clock.now() + ms), askedAt: timestamp(clock.now()) });
  const both = { renew: [receipt.uri], extend: [receipt.uri] };
  await ask(bidders[1].party, DAY);
  expect(await market.call(bidders[1].party, both)).toEqual([]);
  expect(Object.keys((await market.bid()).spec)).not.toEqual(
    expect.arrayContaining([expect.stringMatching(/renewedAt|extension/)]),
  );
  expect(
    await market.call(requester.party, {
      renew: [`at://${bidder.did}`, `at://${bidder.did}/${NSID.receipt}/none`],
    }),
  ).toEqual([]);
  await expect(market.call(requester.party, { renew: Array(257).fill(receipt.uri) })).rejects.toMatchObject({
    status: 400,
  });

  await ask(requester.party, MINUTE);
  expect(await market.call(requester.party, both)).toEqual([receipt.uri]);
  await expect.poll(market.bid).toMatchObject({ status: { expiresAt, extension: { published: true } } });

  await Promise.all([requester.kill(), bidder.kill()]);
  await ask(bidder.party, DAY);
  clock.sleep(5 * HOUR);
  await publishHeartbeat(bidder.party);
  expect(await market.hours()).toBe(1);
});

test('a lease that a drain refused is renewed within the hour of its end', async () => {
  const market = await start();
  const { bidder, clock } = market;
  const { expiresAt } = await market.rent({ renew: true });
  await market.adjust(bidder, Bidder, { suspendParticipation: true });
  clock.sleep(7 * HOUR);
  await market.eventually(market.status).toMatchObject({ expiresAt, reason: 'RenewalRefused' });
  await market.adjust(bidder, Bidder, { suspendParticipation: false });
  clock.sleep(HOUR);
  await market
    .eventually(async () => Date.parse((await market.status()).expiresAt) - clock.now())
    .toBeGreaterThan(23 * HOUR);
  expect(await market.status()).toMatchObject({ reason: 'Held' });
});

test('with its Bidder not running, a daemon ends an expired rolling lease after a quarter of an hour awake', async () => {
  const market = await start();
  const { bidder, clock } = market;
  await market.rent({ renew: true });
  const { backends } = bidder.instance;
  await Promise.all([bidder.kill(), market.requester.kill()]);
  clock.sleep(2 * DAY);
  const expiry = expiryController({ store: bidder.store, clock, log }, backends);
  onTestFinished(() => expiry.stop());
  await expiry.start();
  await market.pass(5 * MINUTE, 20 * SECOND);
  clock.sleep(HOUR);
  await market.pass(8 * MINUTE, 20 * SECOND);
  expect((await market.bid()).spec.release).toBeUndefined();
  await market.pass(4 * MINUTE, 20 * SECOND);
  await expect.poll(market.bid).toMatchObject({ spec: { release: { reason: 'expired' } } });
  await bidder.restart();
  await market.expectNothingLeft();
});

test('a sign-in whose scope is older than leases asks for no short lease, which it could not renew', async () => {
  const market = await start();
  const { session } = market.requester.party.account;
  vi.spyOn(session, 'credential', 'get').mockReturnValue({
    method: 'oauth',
    scope: `atproto repo?collection=${NSID.rfp}`,
  });
  expect((await market.rent({ graceSeconds: 10 })).lease).toBeUndefined();
  expect((await market.bid()).status.lease).toBeUndefined();
});

/** An extension that both sides have signed and the contract does not know of, as after a restore from a backup. */
async function extendBehindItsBack(market, { contract: { receipt } }, ms) {
  const { requester, clock } = market;
  const expiresAt = timestamp(clock.now() + ms);
  await publishLease(requester.party, receipt, { expiresAt, askedAt: timestamp(clock.now()) });
  await market.call(requester.party, { extend: [receipt.uri] });
  await market
    .eventually(market.bid)
    .toMatchObject({ status: { expiresAt, extension: { published: true } } });
  return expiresAt;
}

test("a lease record that a member writes for itself does not pass the member's quota", async () => {
  const market = await start();
  await market.adjust(market.requester, Requester, { quotas: quotas.parse({ lifetimeSeconds: 2 * 3600 }) });
  const held = await market.rent({ ttlSeconds: 3600 });
  await extendBehindItsBack(market, held, 9 * HOUR);
  await market.clock.advance(61 * MINUTE);
  await market.eventually(async () => (await market.status()).expiresAt).not.toBe(held.expiresAt);
  expect((await market.status()).expiresAt).toBe(
    timestamp(Date.parse(held.contract.timestamps.requested) + 2 * HOUR),
  );
});

test('a machine is not given back at its old expiry because its lease records cannot be read', async () => {
  const market = await start();
  const expiresAt = await extendBehindItsBack(market, await market.rent({ ttlSeconds: 3600 }), 9 * HOUR);
  market.requester.unreadable.add(NSID.lease);
  await market.clock.advance(61 * MINUTE);
  await market.eventually(async () => (await market.status()).reason).not.toBe('Held');
  expect(await market.status()).toMatchObject({ phase: 'Held' });
  market.requester.unreadable.clear();
  await market.soon(market.status).toMatchObject({ phase: 'Held', expiresAt });
});

test("an abandoned contract's record stays for as long as an unanswered extension may have been granted", async () => {
  const market = await start();
  const { requester, clock } = market;
  const contracts = () => requester.list(ComputeContract);
  const patch = (spec) => requester.store.patch(ComputeContract, keyOf('a'), { spec }, BY_TEST);
  await market.rent({ ttlSeconds: 180 });
  await market.bidder.kill();
  const extendTo = timestamp(clock.now() + HOUR);
  await patch({ extendTo });
  await market.eventually(() => market.records(requester, NSID.lease)).toHaveLength(1);
  await patch({ abandon: true });
  await requester.store.delete(ComputeContract, keyOf('a'));
  await market
    .eventually(contracts)
    .toMatchObject([{ metadata: { name: expect.stringMatching(/abandoned/) } }]);
  await clock.advance(4 * MINUTE);
  const [{ metadata }] = await contracts();
  const { generation } = await requester.store
    .delete(ComputeContract, metadata)
    .then(() =>
      requester.store.patch(ComputeContract, metadata, { spec: { releaseRequestedAt: extendTo } }, BY_TEST),
    )
    .then((record) => record.metadata);
  await market
    .eventually(contracts)
    .toMatchObject([
      { status: { observedGeneration: generation, message: expect.stringContaining(`until ${extendTo}`) } },
    ]);
  await clock.advance(HOUR);
  await market.soon(contracts).toEqual([]);
});

import { expect, test } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { startNetwork } from '../../test/support/network.ts';
import { agree, contract, newParty } from '../../test/support/party.ts';
import { parseAtUri } from '../atproto/records.ts';
import { HOUR, timestamp } from '../host/clock.ts';
import { publishEvent } from './events.ts';
import { NSID } from './nsid.ts';
import { readUsage } from './usage-reader.ts';

async function setUp() {
  const clock = new FakeClock();
  const network = await startNetwork({ clock });
  const [renter, seller] = await Promise.all([newParty(network), newParty(network)]);
  const start = clock.now();
  const hours = (from, to) => ({ since: start + from * HOUR, until: start + to * HOUR });
  const tell = (party, { receipt }, $type, hour) => {
    const time = timestamp(start + hour * HOUR);
    const observedAt = $type === NSID.terminated ? time : undefined;
    return publishEvent(party, { receipt, payload: { $type, reason: 'test', createdAt: time, observedAt } });
  };
  return {
    network,
    renter,
    seller,
    hours,
    release: (records, hour) => tell(renter, records, NSID.delete, hour),
    terminate: (records, hour) => tell(seller, records, NSID.terminated, hour),
    both: (query) => Promise.all([readUsage(renter, 'rented', query), readUsage(seller, 'sold', query)]),
  };
}

/** `party`, with `before` called ahead of each read of one record. */
function watched(party, before) {
  return { ...party, repos: { get: async (uri) => (await before(uri), party.repos.get(uri)) } };
}

test('both sides count the same rentals, and leave out and name those that do not verify', async () => {
  const { network, renter, seller, hours, release, terminate, both } = await setUp();
  const [released, lost, , altered, disowned, unissued] = await Promise.all(
    Array.from({ length: 6 }, () => contract(renter, seller)),
  );
  await agree(renter, seller);
  await Promise.all([release(released, 1), terminate(released, 5), terminate(lost, 2), release(unissued, 1)]);
  const { payload } = await release(altered, 3);
  const { value } = await network.repos.get(payload.uri);
  await renter.account.put(NSID.delete, parseAtUri(payload.uri).rkey, { ...value, reason: 'other' });
  await renter.account.remove(NSID.accept, parseAtUri(disowned.accept.uri).rkey);
  await seller.account.remove(NSID.receipt, parseAtUri(unissued.receipt.uri).rkey);

  const [rented, sold] = await both(hours(0, 10));
  const total = { rentals: 3, running: 1, hours: 13, cpuHours: 13, memGibHours: 13, diskGibHours: 650 };
  expect(rented.rows).toEqual([{ peer: seller.did, ...total }]);
  expect(sold.rows).toEqual([{ peer: renter.did, ...total }]);
  const faults = ({ problems }) =>
    Object.fromEntries(problems.map(({ record, reason, message }) => [record, `${reason} ${message}`]));
  expect(faults(rented)).toEqual({
    [altered.accept.uri]: `Invalid ${payload.uri} has no valid signature`,
    [unissued.accept.uri]: `Invalid ${unissued.receipt.uri} no longer exists`,
  });
  expect(faults(sold)).toEqual({
    [altered.receipt.uri]: `Invalid ${payload.uri} has no valid signature`,
    [disowned.receipt.uri]: `Invalid ${disowned.accept.uri} does not exist`,
  });
});

test('nothing is fetched for a contract that is outside the period, or with another peer', async () => {
  const { renter, seller, hours, release, terminate } = await setUp();
  const records = await contract(renter, seller);
  await Promise.all([release(records, 2), terminate(records, 2)]);
  for (const [party, side] of [
    [renter, 'rented'],
    [seller, 'sold'],
  ]) {
    const fetched = [];
    const usage = (query) =>
      readUsage(
        watched(party, (uri) => fetched.push(uri)),
        side,
        query,
      );
    for (const query of [hours(4, 9), hours(-9, -1), { ...hours(0, 9), peers: ['did:web:other.test'] }])
      expect(await usage(query)).toMatchObject({ rows: [], problems: [] });
    expect(fetched).toEqual([]);
    expect((await usage(hours(1, 9))).total).toMatchObject({ rentals: 0, hours: 1 });
    expect(fetched).toContain(records.receipt.uri);
  }
});

test('a release that is dated just before the receipt and the period is counted by both', async () => {
  const { renter, seller, hours, release, both } = await setUp();
  await release(await contract(renter, seller), -0.5);
  for (const { total } of await both(hours(0, 1))) expect(total).toMatchObject({ rentals: 1, hours: 0 });
});

test('a peer that is down is reported for each contract, is soon left alone, and hides no other', async () => {
  const { network, renter, seller, hours } = await setUp();
  await contract(renter, await newParty(network));
  await Promise.all(Array.from({ length: 14 }, () => agree(renter, seller)));
  let tries = 0;
  const cutOff = watched(renter, (uri) => {
    if (!uri.includes(seller.did)) return;
    tries++;
    throw new Error('the repo is down');
  });
  const { total, problems } = await readUsage(cutOff, 'rented', hours(0, 1));
  expect(total.rentals).toBe(1);
  expect(problems).toMatchObject(
    Array.from({ length: 14 }, () => ({
      reason: 'Unreadable',
      peer: seller.did,
      message: 'the repo is down',
    })),
  );
  expect(tries).toBeLessThanOrEqual(10);

  await network.pds.stop();
  expect((await readUsage(renter, 'rented', hours(0, 1))).problems).toEqual([
    { reason: 'Unreadable', message: expect.stringContaining('its own repo cannot be listed') },
  ]);
});

test('every page of the repo is read, until the caller gives up', async () => {
  const { renter, seller, hours } = await setUp();
  await contract(renter, seller);
  const junk = { action: 'create', collection: NSID.receipt, value: { $type: NSID.receipt } };
  await seller.account.write(Array.from({ length: 120 }, (_, index) => ({ ...junk, rkey: `z${index}` })));
  let verified = 0;
  const { total, problems } = await readUsage(seller, 'sold', hours(0, 1), { onRental: () => verified++ });
  expect([total.rentals, verified, problems.length]).toEqual([1, 1, 120]);
  await expect(readUsage(seller, 'sold', hours(0, 1), { signal: AbortSignal.abort() })).rejects.toThrow(
    'aborted',
  );
});

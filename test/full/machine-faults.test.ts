// A bidder whose store fails at the worst moment, or holds what it did not put there, on a fake clock.
import { expect, test, vi } from 'vitest';
import { parseAtUri } from '../../src/atproto/records.ts';
import { metadataFor } from '../../src/bidder/context.ts';
import { HOUR, MINUTE, SECOND, timestamp } from '../../src/host/clock.ts';
import { Bid } from '../../src/kinds/bid.ts';
import { ComputeVM } from '../../src/kinds/compute-vm.ts';
import { Event } from '../../src/kinds/event.ts';
import { NamespaceVM } from '../../src/kinds/machine.ts';
import { StateSync } from '../../src/kinds/state-sync.ts';
import { NSID } from '../../src/market/nsid.ts';
import { BY_TEST, keyOf, startMarket } from '../support/market.ts';
import { streamServer } from '../support/stream-server.ts';

/** Fails each of the side's writes that `matches`, until `end()`. */
function failWrites(side, matches) {
  const fault = { count: 0, end: () => (side.onWrite = undefined) };
  side.onWrite = (write, kind, draft) => {
    if (!matches(kind, draft)) return write();
    fault.count++;
    return Promise.reject(new Error('the disk is full'));
  };
  return fault;
}

const isEnd = ({ spec }) => spec.payload.records[0].$type === NSID.terminated;
const endsIn = async (bidder) => (await bidder.list(StateSync)).filter(isEnd);
const expectRetries = (market, fault) => market.eventually(() => fault.count).toBeGreaterThan(2);
const only = async (side, kind) => (await side.list(kind))[0];

/** A ComputeVM that was not sold, as an operator could write one. */
async function handMade(bidder, name, { owner = 'seller', kind = 'NamespaceVM' } = {}) {
  const vault = { path: `by-hand/${name}`, key: 'userData' };
  await bidder.secrets.put(vault, '');
  const spec = {
    backendRef: { kind, name },
    vm: { cpus: 1, mem: '1G', disk: '10G', role: name },
    owner: { handle: owner, did: bidder.did },
    requester: { did: bidder.did },
    userData: { vault },
  };
  const metadata = metadataFor({ metadata: keyOf(owner) }, name);
  return bidder.store.create(ComputeVM, { metadata, spec }, BY_TEST);
}

test("a bidder leaves another's ComputeVM alone, and announces no end for one that has no receipt", async () => {
  const market = await startMarket();
  const { bidder } = market;
  const theirs = await handMade(bidder, 'theirs', { owner: 'neighbour' });
  await handMade(bidder, 'ours');
  const ours = () => bidder.store.get(ComputeVM, keyOf('ours'));
  await expect.poll(ours).toMatchObject({ status: { phase: 'Running' } });
  bidder.driver.die('OOMKilled');
  await market.eventually(ours).toMatchObject({ status: { phase: 'Lost', lostReason: 'OOMKilled' } });
  await market.clock.advance(10 * MINUTE);
  expect((await ours()).metadata.deletionTimestamp).toBeUndefined();

  await bidder.store.delete(ComputeVM, keyOf('ours'));
  await expect.poll(() => bidder.list(ComputeVM)).toEqual([theirs]);
  expect([bidder.driver.started.length, await bidder.list(StateSync)]).toEqual([1, []]);
});

test('a ComputeVM shows what its backend does, and the backend has its size and belongs to it', async () => {
  const market = await startMarket();
  await market.rent({ cpus: 2, mem: '2G' });
  const [vm, backend] = [await only(market.bidder, ComputeVM), await only(market.bidder, NamespaceVM)];
  expect(backend).toMatchObject({
    metadata: {
      name: vm.spec.backendRef.name,
      ownerReferences: [{ uid: vm.metadata.uid, controller: true }],
    },
    spec: { vcpu: 2, mem: '2G', disk: '10G', userData: vm.spec.userData },
  });
  expect(vm.status).toMatchObject({
    phase: 'Running',
    bootedAt: backend.status.bootedAt,
    guest: backend.status.guest,
    observedGeneration: vm.metadata.generation,
    conditions: [
      { type: 'Ready', status: 'True' },
      { type: 'BackendBound', status: 'True' },
    ],
  });

  await market.bidder.restart();
  await market.rent({}, 'b');
  const again = ({ metadata }, kind) => market.bidder.store.get(kind, metadata);
  expect([await again(vm, ComputeVM), await again(backend, NamespaceVM)]).toEqual([vm, backend]);
});

test('a backend that is being deleted is not written, and its ComputeVM ends only once it has gone', async () => {
  const market = await startMarket();
  const { bidder } = market;
  await market.rent();
  const destroy = bidder.driver.hangNext('destroy');
  const going = await bidder.store.delete(NamespaceVM, (await only(bidder, NamespaceVM)).metadata);
  await market.rent({}, 'b');
  expect([await bidder.store.get(NamespaceVM, going.metadata), await endsIn(bidder)]).toEqual([going, []]);
  destroy();
  await market.eventually(market.status).toMatchObject({ phase: 'Released', reason: 'GuestLost' });
});

test('a backend of a kind that the host lacks fails with that reason, and can be released', async () => {
  const { bidder } = await startMarket();
  await handMade(bidder, 'odd', { kind: 'MainframeVM' });
  await expect
    .poll(async () => (await only(bidder, ComputeVM)).status)
    .toMatchObject({
      phase: 'Failed',
      observedGeneration: 1,
      conditions: Array(2).fill({ status: 'False', reason: 'UnsupportedBackend' }),
    });
  const release = { requestedAt: timestamp(0) };
  await bidder.store.patch(ComputeVM, keyOf('odd'), { spec: { release } }, BY_TEST);
  await expect.poll(() => bidder.list(ComputeVM)).toEqual([]);
  expect(bidder.driver.started).toEqual([]);
});

test('a backend that cannot be written is tried again, with the cause in an event', async () => {
  const market = await startMarket();
  const fault = failWrites(market.bidder, (kind) => kind === NamespaceVM);
  await market.ask();
  await expectRetries(market, fault);
  expect(await market.bidder.list(Event)).toMatchObject([
    { reason: 'Retrying', message: 'the disk is full' },
  ]);
  fault.end();
  await market.eventually(market.status).toMatchObject({ phase: 'Held' });
  expect(market.bidder.driver.started).toHaveLength(1);
});

test('a backend that cannot be read is not taken for gone, even once it is released', async () => {
  const market = await startMarket();
  const { bidder } = market;
  await market.rent();
  const [get, fault] = [bidder.store.get.bind(bidder.store), { count: 0 }];
  const reading = vi
    .spyOn(bidder.store, 'get')
    .mockImplementation((kind, key) =>
      kind === NamespaceVM ? (fault.count++, Promise.reject(new Error('no answer'))) : get(kind, key),
    );
  const { status } = await only(bidder, ComputeVM);
  await bidder.restart();
  await market.release();
  await market.eventually(() => fault.count).toBeGreaterThan(8);
  expect([(await only(bidder, ComputeVM)).status, await endsIn(bidder)]).toEqual([status, []]);
  reading.mockRestore();
  await market.eventually(market.status).toMatchObject({ phase: 'Released' });
  expect([bidder.driver.started.length, bidder.driver.machines.size]).toEqual([1, 0]);
});

test.each([
  ['its end', (kind) => kind === StateSync],
  ['that it is being released', (kind, draft) => kind === ComputeVM && draft.status?.phase === 'Releasing'],
])('a machine is not torn down until the bidder has stored %s', async (_, matches) => {
  const market = await startMarket();
  const { bidder } = market;
  await market.rent();
  const fault = failWrites(bidder, matches);
  await market.release();
  await expectRetries(market, fault);
  expect((await only(bidder, NamespaceVM)).metadata.deletionTimestamp).toBeUndefined();
  expect(await bidder.terminations()).toEqual([]);
  fault.end();
  await market.eventually(market.status).toMatchObject({ phase: 'Released' });
  await market.expectNothingLeft();
});

test('the end of a lost machine is stored before its phase, however often that fails', async () => {
  const market = await startMarket();
  const { bidder } = market;
  await market.rent();
  const fault = failWrites(bidder, (kind) => kind === StateSync);
  bidder.driver.die('OOMKilled');
  await expectRetries(market, fault);
  expect((await only(bidder, ComputeVM)).status.phase).toBe('Running');
  fault.end();
  await market.eventually(market.status).toMatchObject({ phase: 'Released', reason: 'OutOfMemory' });
  await market.expectNothingLeft();
  expect(await bidder.terminations()).toHaveLength(1);
});

test('a termination cites the request and its time, and outlives the ComputeVM until it is published', async () => {
  const market = await startMarket();
  const { bidder, requester, network, clock } = market;
  const { receipt } = (await market.rent()).contract;
  const destroy = bidder.driver.hangNext('destroy');
  const observedAt = timestamp(clock.now());
  await market.release();
  await expect.poll(() => bidder.driver.calls.destroy).toBe(1);
  await clock.advance(10 * SECOND);
  const publishing = vi.spyOn(bidder.party.account, 'write').mockRejectedValue(new Error('the PDS is down'));
  destroy();
  await expect.poll(() => bidder.list(ComputeVM)).toEqual([]);
  expect(await endsIn(bidder)).toMatchObject([
    {
      spec: { sink: { adapter: 'atproto.market.event' }, idempotencyKey: `terminated:${receipt.uri}` },
      status: { phase: 'Pending' },
    },
  ]);

  publishing.mockRestore();
  await market.eventually(market.status).toMatchObject({ phase: 'Released' });
  const [{ uri, cid }] = await network.repos.list(requester.did, NSID.delete);
  expect(await bidder.terminations()).toMatchObject([
    { value: { reason: 'deleted_on_request', observedAt, request: { uri, cid } } },
  ]);
});

test('the termination of a ComputeVM that was deleted has the time of the deletion', async () => {
  const market = await startMarket();
  const { bidder, clock } = market;
  await market.rent();
  const fault = failWrites(bidder, (kind) => kind === StateSync);
  const going = await bidder.store.delete(ComputeVM, (await only(bidder, ComputeVM)).metadata);
  await clock.advance(10 * SECOND);
  fault.end();
  await market.eventually(market.status).toMatchObject({ phase: 'Released' });
  expect(await bidder.terminations()).toMatchObject([
    { value: { observedAt: going.metadata.deletionTimestamp } },
  ]);
});

test("a driver's long complaint keeps both of its ends", async () => {
  const { bidder } = await startMarket();
  bidder.driver.failNext('start', `first ${'x'.repeat(10_000)} last`);
  await handMade(bidder, 'wordy');
  await expect
    .poll(async () => (await only(bidder, ComputeVM)).status)
    .toMatchObject({
      phase: 'Failed',
      message: expect.stringMatching(/first x{1,2000} \[\.{3}] x{1,2000} last/),
    });
});

test("a guest's secrets stay for as long as it does, and their removal is retried", async () => {
  const market = await startMarket();
  const { bidder } = market;
  const kept = () => [...bidder.vault.keys()].filter((path) => path.startsWith('guests/'));
  await market.rent();
  const destroy = bidder.driver.hangNext('destroy');
  await market.release();
  await expect.poll(() => bidder.driver.calls.destroy).toBe(1);
  expect(kept()).toHaveLength(1);
  const fault = failWrites(bidder, (path) => path === kept()[0]);
  destroy();
  await market.expectStatus({ phase: 'Released' });
  await expectRetries(market, fault);
  expect(await bidder.list(ComputeVM)).toHaveLength(1);
  fault.end();
  await market.expectNothingLeft();
});

test('no machine boots under a receipt whose end was announced, though that failure was never stored', async () => {
  const market = await startMarket();
  const { bidder } = market;
  let squatter;
  bidder.onWrite = async (write, kind, draft) => {
    if (kind === ComputeVM && draft.status?.phase === 'Failed') throw new Error('the disk is full');
    if (kind === ComputeVM && draft.spec?.backendRef) {
      const spec = { hostname: 'squatter', vcpu: 1, mem: '1G', disk: '1G', userData: draft.spec.userData };
      squatter = await bidder.store.create(
        NamespaceVM,
        { metadata: keyOf(draft.metadata.name), spec },
        BY_TEST,
      );
    }
    return write();
  };
  await market.ask();
  await market.eventually(market.status).toMatchObject({ phase: 'Failed' });
  await bidder.store.delete(NamespaceVM, squatter.metadata);
  await expect.poll(() => bidder.list(NamespaceVM)).not.toContainEqual(ofUid(squatter));
  bidder.onWrite = undefined;
  await bidder.restart();
  await market.eventually(async () => (await only(bidder, Bid)).status.phase).toBe('Ended');
  expect(bidder.driver.started.filter((id) => id !== squatter.metadata.uid)).toEqual([]);
});

const ofUid = ({ metadata: { uid } }) =>
  expect.objectContaining({ metadata: expect.objectContaining({ uid }) });

/** A rental whose receipt has lost its signature, and whose bidder died before the requester could say so. */
async function withBadReceipt(fields) {
  const market = await startMarket();
  const { bidder, requester, network } = market;
  bidder.onWrite = (write, kind) => {
    if (kind === Bid && bidder.asked) requester.unreadable.add(bidder.did);
    return write();
  };
  requester.onWrite = (write, _kind, draft) => {
    bidder.asked ||= draft?.status?.contract?.phase === 'accepted';
    return write();
  };
  await market.ask(fields);
  await market.eventually(() => bidder.driver.machines.size).toBe(1);
  await bidder.kill();
  const [{ uri, value }] = await network.repos.list(bidder.did, NSID.receipt);
  const rewrite = (record) => bidder.party.account.put(NSID.receipt, parseAtUri(uri).rkey, record);
  await rewrite({ ...value, signatures: [] });
  requester.unreadable.clear();
  await market.eventually(market.status).toMatchObject({ failure: { reason: 'InvalidReceipt' } });
  bidder.onWrite = undefined;
  return { ...market, mend: () => rewrite(value) };
}

test('a contract with an invalid receipt is not over until its bidder has been told', async () => {
  const market = await withBadReceipt();
  await market.clock.advance(10 * MINUTE);
  await market.expectStatus({ phase: 'Releasing', reason: 'BidderUnreachable' });
  await market.bidder.restart();
  await market.clock.advance(MINUTE);
  await market.eventually(market.status).toMatchObject({ phase: 'Failed' });
  expect((await market.status()).reason).toBe('InvalidReceipt');
});

test('a bidder that swaps its invalid receipt for a valid one is held to a termination', async () => {
  const market = await withBadReceipt({ ttlSeconds: 600 });
  await market.mend();
  await market.bidder.restart();
  await market
    .eventually(market.status)
    .toMatchObject({ phase: 'Releasing', contract: { phase: 'receipt' } });
  await market.clock.advance(10 * MINUTE);
  await market.eventually(market.status).toMatchObject({ phase: 'Failed', contract: { phase: 'released' } });
  expect(await market.bidder.terminations()).toHaveLength(1);
  await market.expectNothingLeft();
});

test('a contract with an invalid receipt, whose bidder stays away, is over once it has expired', async () => {
  const market = await withBadReceipt({ ttlSeconds: 600 });
  await market.clock.advance(HOUR);
  await market.eventually(market.status).toMatchObject({ phase: 'Failed' });
  expect((await market.status()).reason).toBe('InvalidReceipt');
});

test('a bidder goes on bidding through twelve hours of requests and dropped connections', async () => {
  let server;
  const follow = async (network) => {
    server = await streamServer(network.clock);
    await server.mirror(network);
    return [{ protocol: 'firehose', url: server.url }];
  };
  const bidders = [{ delivery: 'streams', maxConcurrentGuests: 1 }];
  const market = await startMarket({ requester: { delivery: 'both' }, bidders, follow });
  const { bidder, clock } = market;
  const state = () => bidder.instance.status.streams[0].state;
  async function heartbeatAge() {
    const [heartbeat] = await market.network.repos.list(bidder.did, NSID.heartbeat);
    return clock.now() - Date.parse(heartbeat.value.createdAt);
  }
  for (let round = 0; round < 12; round++) {
    server.hangUp();
    await expect.poll(state).toBe('Down');
    await clock.advance(HOUR);
    await market.eventually(() => [state(), bidder.instance.hindrance()]).toEqual(['Following', undefined]);
    // The hour passed at once, so the next heartbeat may still be on its way. Until it lands, the bidder is offline.
    await market.eventually(heartbeatAge).toBeLessThan(MINUTE);
    await market.rent({}, `r${round}`);
    await market.release(`r${round}`);
    await market.eventually(() => market.status(`r${round}`)).toMatchObject({ phase: 'Released' });
  }
  expect(bidder.driver.started).toHaveLength(12);
  await market.expectNothingLeft();
});

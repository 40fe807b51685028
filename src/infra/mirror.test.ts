import { expect, onTestFinished, test, vi } from 'vitest';
import { hasInterop } from '../../test/support/interop.ts';
import { log } from '../../test/support/log.ts';
import { BY_TEST, keyOf, startMarket } from '../../test/support/market.ts';
import { validateAsPeer } from '../../test/support/peer-lexicons.ts';
import { quiet } from '../../test/support/runtime.ts';
import { atUri } from '../atproto/records.ts';
import { Cache } from '../control/cache.ts';
import { MINUTE, SECOND } from '../host/clock.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { Event } from '../kinds/event.ts';
import { EphemeralInfra, Infra } from '../kinds/infra.ts';
import { NSID } from '../market/nsid.ts';
import { Infras } from './infras.ts';
import { INFRA_FINALIZER } from './names.ts';

const requested = (name, more = {}) => ({ name, state: 'Requested', vmReadyTimeoutSec: 3600, ...more });
const soon = (read) => expect.poll(read, { interval: 5 });

/** The controllers on a market of fake machines. Faults go into `reach`, the mirror's own way to the real Pds. */
async function start({ kind = Infra, bidders = [] } = {}) {
  const market = await startMarket({ bidders });
  const { store, party, did } = market.requester;
  const runtime = { store, clock: market.clock, log };
  const contracts = new Cache(runtime, ComputeContract);
  await contracts.start();
  const real = { get: party.repos.get.bind(party.repos), swap: party.account.swap.bind(party.account) };
  const reach = { get: vi.fn(real.get), swap: vi.fn(real.swap) };
  const requesterOf = vi.fn(async () => ({ party: { ...party, repos: reach, account: reach } }));
  const collection = kind === Infra ? NSID.infra : NSID.ephemeralInfra;
  let infras;
  const world = {
    ...market,
    store,
    real,
    reach,
    requesterOf,
    start: () => (infras = new Infras(runtime, contracts, requesterOf)).start(),
    stop: () => infras.stop(),
    declare: (spec, key = keyOf('shop')) =>
      store.apply(kind, { metadata: key, spec: { record: {}, ...spec } }, { ...BY_TEST, force: true }),
    object: (key = keyOf('shop')) => store.get(kind, key),
    condition: async (type = 'Synced') =>
      (await world.object())?.status.conditions?.find((each) => each.type === type),
    /** Declares, and returns the record's key once the two agree. */
    async synced(spec, key = keyOf('shop')) {
      const { generation } = (await world.declare(spec, key)).metadata;
      const mirror = async () => (await world.object(key)).status.record;
      await soon(mirror).toMatchObject({ syncedGeneration: generation, indexed: true });
      return (await mirror()).uri.split('/').at(-1);
    },
    record: async (rkey = 'shop') => (await real.get(atUri(did, collection, rkey)))?.value,
    index: async () => (await real.get(atUri(did, NSID.infra, 'self')))?.value.index,
    /** As another of the owner's clients. */
    edit: async (change) => party.account.put(collection, 'shop', { ...(await world.record()), ...change }),
    removeRecord: () => party.account.remove(collection, 'shop'),
    async minute() {
      await quiet();
      await market.clock.advance(MINUTE);
    },
    /** The next write of the record lands, and the process dies before it hears so. */
    async crashAfterWrite(act) {
      let landed = false;
      reach.swap.mockImplementationOnce(async (...args) => {
        await real.swap(...args);
        landed = true;
        return new Promise(() => {});
      });
      await act();
      await soon(() => landed).toBe(true);
      await world.stop();
    },
  };
  await world.start();
  onTestFinished(async () => {
    await world.stop();
    contracts.stop();
  });
  return world;
}

test('progress is written once a minute, an ending at once, and "ended" when the machine is gone', async () => {
  const world = await start({ bidders: [{}] });
  await world.synced({ contracts: [requested('web', { mem: '1Gi' })] });
  await soon(world.object).toMatchObject({ status: { phase: 'Deployed' } });
  await quiet();
  await world.clock.advance(MINUTE - 1);
  expect(await world.record()).toMatchObject({
    contracts: [{ name: 'web', state: 'requested', mem: '1G' }],
    status: { phase: 'deploying' },
  });
  expect(await world.index()).toMatchObject({ live: [{ collection: NSID.infra, rkey: 'shop' }] });
  await world.clock.advance(1);
  const item = { winner: world.bidder.did, receipt: expect.stringContaining(NSID.receipt) };
  await soon(world.record).toMatchObject({ status: { phase: 'deployed', contracts: [item] } });

  const destroy = world.bidder.driver.hangNext('destroy');
  await world.store.delete(Infra, keyOf('shop'));
  await soon(world.record).toMatchObject({ status: { phase: 'deleting', endReason: 'deleted' } });
  expect((await world.index()).live).toHaveLength(1);
  destroy();
  await soon(world.object).toBeUndefined();
  expect((await world.record()).status).toMatchObject({
    phase: 'ended',
    contracts: [{ ...item, phase: 'released' }],
  });
  expect(await world.index()).toMatchObject({
    live: [],
    recentEnded: [{ rkey: 'shop', endReason: 'deleted' }],
  });
});

test("an ended record, another object's and the index are never taken", async () => {
  const world = await start();
  expect(await world.synced({ description: 'first' })).toBe('shop');
  expect(await world.synced({}, { namespace: 'other', name: 'shop' })).toMatch(/^shop-[0-9a-f]{8}$/);
  expect(await world.synced({}, keyOf('self'))).toMatch(/^self-[0-9a-f]{8}$/);

  const off = () => world.declare({ record: undefined });
  const bare = async () => {
    const { metadata, status } = await world.object();
    return [metadata.finalizers, status.record, status.conditions.map(({ type }) => type)];
  };
  await off();
  await soon(bare).toEqual([[INFRA_FINALIZER], undefined, ['Ready', 'UpToDate']]);
  const second = await world.synced({});
  expect(second).toMatch(/^shop-[0-9a-f]{8}$/);
  // The object must not take the ending that it wrote itself for an order to go.
  await world.crashAfterWrite(off);
  await world.start();
  await world.declare({});
  await soon(async () => (await world.object()).status.record?.uri).toContain(`/${second}-2`);
  expect(await world.record()).toMatchObject({ description: 'first', status: { phase: 'ended' } });
});

test('with Both, edits go each way, the record wins a conflict, and what one side cannot say is kept', async () => {
  const world = await start();
  const hidden = {
    secrets: [{ contract: 'web', secretsRef: { path: 'vault/hush' } }],
    nodes: [
      {
        contract: 'hush-node',
        nodeClaimRef: { name: 'hush', uid: 'hush' },
        nodeJoin: { clusterRef: { name: 'hush' } },
      },
    ],
    clusterRef: { name: 'hush' },
  };
  await world.synced({
    description: 'one',
    contracts: [{ name: 'web', isolation: 'vm' }, { name: 'hush-node' }],
    ...hidden,
  });
  const tunnels = [{ tag: 'http', port: 80, transport: 'webrtc' }];
  await world.edit({
    description: undefined,
    contracts: [
      { name: 'web', state: 'staged', cpus: 2, net: false, vmReadyTimeoutSec: 0, tunnels, agent: {} },
    ],
  });
  await world.minute();
  await soon(world.object).toMatchObject({
    spec: {
      contracts: [{ cpus: 2, isolation: 'vm', tunnels: [{ tag: 'http' }] }, { name: 'hush-node' }],
      ...hidden,
    },
    status: { record: { indexed: true } },
  });
  const { spec } = await world.object();
  expect(spec.description).toBeUndefined();
  expect(await world.condition('SyncConflict')).toMatchObject({ status: 'False' });

  await world.synced({ ...spec, description: 'two' });
  expect(await world.record()).toMatchObject({
    description: 'two',
    contracts: [{ cpus: 2, tunnels, agent: {} }],
  });
  expect(JSON.stringify(world.reach.swap.mock.calls)).not.toContain('hush');

  // The other client gets in between our read and our write.
  world.reach.swap.mockImplementationOnce((...args) =>
    world.edit({ description: 'theirs' }).then(() => world.real.swap(...args)),
  );
  await world.declare({ ...spec, description: 'ours' });
  await world
    .eventually(() => world.condition('SyncConflict'))
    .toMatchObject({ status: 'True', reason: 'RecordWon' });
  expect((await world.object()).spec.description).toBe('theirs');
});

test('an invalid record changes neither side, and says what is wrong', async () => {
  const world = await start();
  await world.synced({ contracts: [{ name: 'web' }] });
  const web = { name: 'web', state: 'staged' };
  for (const [round, [contracts, said]] of [
    ['none', '.contracts'],
    [
      Array.from({ length: 14 }, (_, i) => ({ ...web, name: `m${i}`, userData: '#'.repeat(65_000) })),
      'bytes',
    ],
    [[web, web], 'contracts[1].name'],
    [[{ ...web, state: 'paused' }], 'contracts[0].state'],
  ].entries()) {
    await world.edit({ contracts });
    const [record, { spec }] = [await world.record(), await world.declare({ description: `${round}` })];
    await soon(() => world.condition('RecordValid')).toMatchObject({
      status: 'False',
      message: expect.stringContaining(said),
    });
    expect([await world.record(), (await world.object()).spec]).toEqual([record, spec]);
  }
  await world.edit({ contracts: [web] });
  await world.minute();
  await soon(world.condition).toMatchObject({ status: 'True' });
  expect(await world.record()).toMatchObject({ description: '3' });
});

test.each([
  ['removed', (world) => world.removeRecord(), []],
  ['ended', (world) => world.edit({ status: { phase: 'ended' } }), [{ rkey: 'shop' }]],
])(
  'with Both, a record that is %s deletes the object, but only once it can be read',
  async (_title, end, recentEnded) => {
    const world = await start();
    await world.synced({});
    await end(world);
    await world.network.pds.stop();
    await world.minute();
    await soon(world.condition).toMatchObject({ status: 'False', reason: 'RecordUnavailable' });
    expect((await world.object()).metadata.deletionTimestamp).toBeUndefined();
    await world.network.pds.start();
    await world.eventually(world.object).toBeUndefined();
    expect(await world.index()).toMatchObject({ live: [], recentEnded });
  },
);

test('Publish never looks by itself and never obeys, not even as it becomes Both', async () => {
  const world = await start();
  const publish = (description, sync = 'Publish') => world.synced({ description, record: { sync } });
  await publish('one');
  await world.edit({ description: 'theirs', contracts: 'none' });
  world.reach.get.mockClear();
  await world.minute();
  await world.minute();
  expect(world.reach.get).not.toHaveBeenCalled();
  await publish('two');
  expect(await world.record()).toMatchObject({ description: 'two', contracts: [] });
  await world.removeRecord();
  expect(await publish('three')).toBe('shop');
  await world.edit({ status: { phase: 'ended' } });
  expect(await world.record(await publish('four', 'Both'))).toMatchObject({ description: 'four' });
  expect(await world.record()).toMatchObject({ description: 'three', status: { phase: 'ended' } });
});

test('a crash between the write of the record and of the status makes no twin, and loses no later edit', async () => {
  const world = await start();
  await world.crashAfterWrite(() => world.declare({ description: 'one' }));
  expect((await world.object()).status.record.cid).toBeUndefined();
  for (const description of ['two', 'three']) {
    await world.declare({ description });
    await world.crashAfterWrite(world.start);
  }
  await world.declare({ description: 'four' });
  await world.start();
  expect(await world.synced({ description: 'four' })).toBe('shop');
  expect(await world.record()).toMatchObject({ description: 'four' });

  await world.crashAfterWrite(() => world.store.delete(Infra, keyOf('shop')));
  await world.start();
  await soon(world.object).toBeUndefined();
  expect(await world.index()).toMatchObject({ live: [], recentEnded: [{ rkey: 'shop' }] });
});

test('a repo that is down holds up no rental and no release, and a deletion for a minute', async () => {
  const world = await start({ bidders: [{}] });
  await world.synced({});
  world.reach.get.mockRejectedValue(new Error('no route'));
  await world.declare({ contracts: [requested('web')] });
  await soon(world.object).toMatchObject({ status: { phase: 'Deployed' } });
  await soon(() => world.requester.list(Event)).toMatchObject([
    { reason: 'RecordUnavailable', message: expect.stringContaining('no route') },
  ]);
  await world.store.delete(Infra, keyOf('shop'));
  await soon(() => world.requester.list(ComputeContract)).toEqual([]);
  expect(world.bidder.driver.machines.size).toBe(0);
  expect(await world.object()).toBeDefined();
  await soon(() => world.clock.advance(10 * SECOND).then(() => world.object())).toBeUndefined();
});

test('what is over a limit is named, and an object without spec.record is left alone', async () => {
  const world = await start();
  const entries = (length, more) => Array.from({ length }, (_, i) => ({ name: `m${i}`, ...more }));
  await world.declare({ record: undefined });
  await soon(world.object).toMatchObject({
    metadata: { finalizers: [INFRA_FINALIZER] },
    status: { phase: 'Staged' },
  });
  for (const [spec, reason, said] of [
    [{ contracts: entries(65) }, 'TooManyEntries', '65'],
    [{ description: 'é'.repeat(513) }, 'TooLarge', 'description'],
    [{ contracts: entries(1, { userData: 'é'.repeat(32_769) }) }, 'TooLarge', 'userData of m0'],
    [{ contracts: entries(14, { userData: '#'.repeat(65_536) }) }, 'TooLarge', 'entries'],
    [
      { contracts: entries(1, { releaseRequestedAt: '2030-01-01T00:00:00-00:00' }) },
      'Unpublishable',
      'releaseRequestedAt',
    ],
  ]) {
    await world.declare(spec);
    await soon(world.condition).toMatchObject({ reason, message: expect.stringContaining(said) });
  }
  expect(world.requesterOf).not.toHaveBeenCalled();
  await world.synced({ description: 'é'.repeat(512), contracts: entries(64) });
});

test("an EphemeralInfra's deadline follows its record, which ends with it", async () => {
  const world = await start({ kind: EphemeralInfra });
  await world.synced({ ttlSeconds: 90, endWhen: 'Deadline' });
  await world.edit({ ttlSeconds: 120 });
  await world.minute();
  const expiresAt = new Date(Date.parse((await world.record()).createdAt) + 2 * MINUTE).toISOString();
  await soon(world.index).toMatchObject({ live: [{ collection: NSID.ephemeralInfra, expiresAt }] });
  await world.minute();
  await soon(world.object).toBeUndefined();
  expect((await world.record()).status).toMatchObject({ phase: 'ended', endReason: 'deadline', expiresAt });
});

test.skipIf(!hasInterop).each([Infra, EphemeralInfra])(
  'other implementations find all that is written for $kind valid',
  async (kind) => {
    const world = await start({ kind, bidders: [{}] });
    const web = requested('web', {
      mem: 1024,
      tunnels: [{ tag: 'http', port: 80 }],
      bidderDids: [world.bidder.did],
    });
    await world.synced({
      description: 'all',
      contracts: [web, { name: 'job', computeKind: 'deno', net: true, userData: '1' }],
    });
    await soon(world.object).toMatchObject({ status: { phase: 'Deployed' } });
    await world.store.delete(kind, keyOf('shop'));
    await soon(world.object).toBeUndefined();
    const written = world.reach.swap.mock.calls.map(([, , value]) => ({ value }));
    expect(written.length).toBeGreaterThanOrEqual(5);
    expect(validateAsPeer(written)).toEqual([]);
    expect(() => validateAsPeer([{ value: { ...written[0].value, contracts: [{}] } }])).toThrow('name');
  },
);

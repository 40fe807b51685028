import { expect, test } from 'vitest';
import { keyOf } from '../../test/support/market.ts';
import { soon, startMirror } from '../../test/support/mirror.ts';
import { Infra } from '../kinds/infra.ts';
import { INFRA_FINALIZER } from './names.ts';

test("an ended record, another object's and the index are never taken", async () => {
  const world = await startMirror();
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
  await world.declare({});
  await world.start();
  await soon(async () => (await world.object()).status.record?.uri).toContain(`/${second}-2`);
  expect(await world.record()).toMatchObject({ description: 'first', status: { phase: 'ended' } });
});

test('with Both, edits go each way, the record wins a conflict, and what one side cannot say is kept', async () => {
  const world = await startMirror();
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
  const world = await startMirror();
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
    const world = await startMirror();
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
  const world = await startMirror();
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
  const world = await startMirror();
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

test("one workspace's silent PDS holds up no other's records", async () => {
  const world = await startMirror();
  const usual = world.requesterOf.getMockImplementation();
  let asked = 0;
  const silent = { get: () => (asked++, new Promise(() => {})) };
  world.requesterOf.mockImplementation(async (workspace) => {
    const { party } = await usual();
    return { party: workspace === 'slow' ? { ...party, repos: silent } : party };
  });
  for (const name of 'abcde') await world.declare({}, { namespace: 'slow', name });
  await soon(() => asked).toBe(4);
  expect(await world.synced({})).toBe('shop');
});

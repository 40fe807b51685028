import { join } from 'node:path';
import { expect, test } from 'vitest';
import { nodeWorld, OFFER } from '../../../test/support/nodes.ts';
import { key, ME, quiet } from '../../../test/support/runtime.ts';
import { TenderError } from '../../host/errors.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { Node } from '../../kinds/node.ts';
import { ObjectTable } from '../../store/object-table.ts';
import { Pod, TenantNode } from '../kubernetes.ts';

const isCordoned = async (world) => (await world.all(TenantNode))[0].spec?.unschedulable ?? false;

/** Empties the node, and calls `act` when the scaler has cordoned it and is about to look at its pods. */
async function duringRelease(world, act) {
  const acted = new Promise((resolve) => {
    world.intercept = async ({ method, args: [kind] }) => {
      if (method !== 'list' || kind !== Pod) return;
      world.intercept = () => {};
      resolve(await act());
    };
  });
  await world.tenant.delete(Pod, key('web'));
  await acted;
}

test.each([false, true])(
  'a pod that lands on an idle node keeps it, cordoned as it was: %s',
  async (cordoned) => {
    const world = await nodeWorld();
    const node = await world.run();
    await world.tenant.patch(TenantNode, key(node, ''), { spec: { unschedulable: cordoned } }, ME);
    await duringRelease(world, () => world.addPod('job').then(() => world.bind('job', node)));
    await quiet();
    await expect.poll(() => isCordoned(world)).toBe(cordoned);
    expect(await world.all(Node)).toMatchObject([{ status: { phase: 'Running' } }]);
  },
);

test('a cordon that a crash left behind is lifted for a new pod, and nothing more is rented', async () => {
  const world = await nodeWorld();
  await world.run();
  await duringRelease(world, () => void world.crash());
  expect(await isCordoned(world)).toBe(true);
  await world.addPod('next');
  await world.start();
  await expect.poll(() => isCordoned(world)).toBe(false);
  expect(await world.all(Node)).toHaveLength(1);
});

test('while the Requester is down a pod says so, and gets its node once it is back', async () => {
  const world = await nodeWorld();
  world.market.problem = new TenderError('NoRequester', 'the Requester is not running', {
    next: 'Start it.',
  });
  await world.addPod();
  await expect
    .poll(world.waiting)
    .toMatchObject([{ message: expect.stringContaining('the Requester is not running'), next: 'Start it.' }]);
  await quiet();
  world.market.problem = undefined;
  await world.clock.advance(5000);
  expect(await world.join()).toBe('demo-node1');
});

test('at its limit, a cluster replaces a lost node as soon as that machine is gone', async () => {
  const world = await nodeWorld({ maxNodes: 1, idleHoldSeconds: 600 });
  const node = await world.run();
  world.market.stalled = true;
  await world.tenant.delete(TenantNode, key(node, ''));
  await expect.poll(() => world.all(Pod)).toEqual([]);
  await world.addPod();
  await expect.poll(world.waiting).toMatchObject([{ reason: 'MaxNodes' }]);
  await quiet();
  world.market.resume();
  expect(await world.join()).toBe('demo-node2');
});

test("a kubelet's long words do not stop the scaler", async () => {
  const world = await nodeWorld();
  const node = await world.run();
  for (const pod of ['a', 'b', 'c', 'd']) {
    const containerStatuses = [{ state: { waiting: { reason: pod.repeat(500_000) } } }];
    await world.addPod(pod);
    await world.bind(pod, node, { phase: 'Pending', containerStatuses });
  }
  await expect
    .poll(async () => (await world.waiting()).map(({ reason }) => reason.length))
    .toEqual([256, 256, 256, 256]);
});

const change = (world, spec) => world.store.patch(Cluster, world.cluster, { spec }, ME);

test("minNodes rents with the cluster's size, lifetime and bidders, and lets go when it is lowered", async () => {
  const lists = { bidderDids: [OFFER.did], denyBidderDids: ['did:plc:other'] };
  const world = await nodeWorld({ minNodes: 1, nodeTtlSeconds: 3600, ...lists });
  await world.join();
  expect(await world.all(ComputeContract)).toMatchObject([{ spec: { ttlSeconds: 3600, ...lists } }]);
  await expect(change(world, { maxNodes: 0 })).rejects.toThrow('spec.minNodes: 1 is more than maxNodes (0)');
  await change(world, { minNodes: 0 });
  await expect.poll(() => world.all(Node)).toEqual([]);
});

test("labels and taints follow the cluster's, and an administrator's stay", async () => {
  const [ours, theirs] = ['ours', 'theirs'].map((name) => ({ key: name, effect: 'NoSchedule' }));
  const world = await nodeWorld({ minNodes: 1, nodeLabels: { ours: 'a' }, nodeTaints: [ours] });
  const node = key(await world.join({ labels: { theirs: 'b' } }), '');
  const marks = () =>
    world.tenant.get(TenantNode, node).then(({ metadata, spec }) => [metadata.labels, spec?.taints]);
  await expect.poll(marks).toEqual([{ ours: 'a', theirs: 'b' }, [ours]]);
  await world.tenant.patch(TenantNode, node, { spec: { taints: [theirs] } }, ME);
  await expect.poll(marks).toEqual([{ ours: 'a', theirs: 'b' }, [theirs, ours]]);
  await change(world, { nodeLabels: { ours: null, next: 'c' }, nodeTaints: null });
  await expect.poll(marks).toEqual([{ next: 'c', theirs: 'b' }, [theirs]]);
});

test('a cluster that was stored before it had a minimum or notices still scales', async () => {
  const world = await nodeWorld();
  await world.run();
  await world.crash();
  const table = new ObjectTable(join(world.dir, 'store.db'));
  const now = table.get(Cluster.kind, world.cluster);
  const { notices: _, underusedSince: _since, drainingSince: _draining, ...scaler } = now.status.scaler;
  const spec = { running: true, maxNodes: 10, idleHoldSeconds: 0, joinTimeoutSeconds: 300, preload: [] };
  await table.db.write(() => table.save(now, { ...now, spec, status: { ...now.status, scaler } }));
  table.db.close();
  await world.start();
  await world.tenant.delete(Pod, key('web'));
  await expect.poll(() => world.all(Node)).toEqual([]);
});

import { expect, test } from 'vitest';
import { nodeWorld } from '../../../test/support/nodes.ts';
import { key, ME, quiet } from '../../../test/support/runtime.ts';
import { TenderError } from '../../host/errors.ts';
import { Node } from '../../kinds/node.ts';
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

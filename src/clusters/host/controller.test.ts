import { expect, test } from 'vitest';
import { nodeWorld } from '../../../test/support/nodes.ts';
import { beginOutage } from '../../../test/support/outage.ts';
import { key, ME, quiet } from '../../../test/support/runtime.ts';
import { HOUR, SECOND } from '../../host/clock.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { Node, NodeClaim } from '../../kinds/node.ts';
import { Pod, Secret, TenantNode } from '../kubernetes.ts';

async function removeByForce({ store, key: keyOf }, kind, name) {
  await quiet();
  await Promise.all([
    store.patch(kind, keyOf(name), { metadata: { finalizers: null } }, ME),
    store.delete(kind, keyOf(name)),
  ]);
}

test("a cluster's nodes go with it, even if its API server has died", async () => {
  const world = await nodeWorld();
  await world.run();
  world.intercept = ({ part }) => {
    if (part === 'tenant') throw new Error('connection refused');
  };
  await world.store.delete(Cluster, world.cluster);
  await expect.poll(world.remains).toEqual(['Node/demo-node1']);
  expect(await world.all(Node)).toEqual([]);
});

test('a cluster that was stopped while no daemon ran releases its nodes, and forgets them when it starts', async () => {
  const world = await nodeWorld();
  await world.run();
  await world.crash();
  await world.store.patch(Cluster, world.cluster, { spec: { running: false } }, ME);
  await world.start({ serving: false });
  await expect.poll(() => world.all(Node)).toEqual([]);
  await world.store.patch(Cluster, world.cluster, { spec: { running: true } }, ME);
  await world.serve();
  await expect.poll(async () => [await world.remains(), await world.all(Pod)]).toEqual([[], []]);
});

test('a node whose record is removed by force is released', async () => {
  const world = await nodeWorld();
  await removeByForce(world, Node, await world.run());
  await expect.poll(async () => [await world.remains(), await world.all(Pod)]).toEqual([[], []]);
});

test('a node whose claim is removed by force keeps its machine', async () => {
  const world = await nodeWorld();
  await removeByForce(world, NodeClaim, await world.run());
  await expect
    .poll(() => world.all(NodeClaim))
    .toMatchObject([{ spec: { adoptJoinedNode: {} }, status: { phase: 'Running' } }]);
  expect([world.market.rentals, (await world.all(Pod)).length]).toEqual([1, 1]);
});

test('a node cannot stay in the cluster by giving itself a finalizer', async () => {
  const world = await nodeWorld();
  await world.run('web', { finalizers: ['example.com/stay'] });
  await world.tenant.delete(Pod, key('web'));
  await expect.poll(world.remains).toEqual([]);
});

test('pods that an interrupted eviction left running are removed', async () => {
  const world = await nodeWorld();
  await world.crash();
  for (const [pod, node] of Object.entries({ ours: 'demo-node1', theirs: 'laptop' })) {
    await world.addPod(pod);
    await world.bind(pod, node);
  }
  await world.start();
  await expect.poll(() => world.all(Pod)).toMatchObject([{ metadata: { name: 'theirs' } }]);
});

test('a token that was revoked while the cluster was not serving is deleted when it serves again', async () => {
  const world = await nodeWorld();
  await world.addPod();
  await expect.poll(() => world.all(NodeClaim)).toMatchObject([{ status: { phase: 'Joining' } }]);
  await world.crash();
  world.market.stalled = true;
  await world.tenant.delete(Pod, key('web'));
  await world.store.delete(Node, world.key('demo-node1'));
  await world.start({ serving: false });
  await expect.poll(world.remains).not.toContain('clusters/demo/tokens/demo-node1');
  expect(await world.all(Secret)).toHaveLength(1);
  await world.serve();
  await expect.poll(() => world.all(Secret)).toEqual([]);
});

test('a node that registers with no claim is removed, unless its name is not one of ours', async () => {
  const world = await nodeWorld();
  for (const name of ['laptop', 'demo-node7'])
    await world.tenant.create(TenantNode, { metadata: key(name, '') }, ME);
  await expect.poll(world.remains).toEqual(['Node/laptop']);
});

test("a node's time to join, and its token, start anew after an outage of the vault", async () => {
  const world = await nodeWorld({ joinTimeoutSeconds: 60 });
  const end = beginOutage(world.vault.health, world.clock);
  await world.addPod();
  await expect.poll(async () => (await world.all(NodeClaim))[0]?.status.phase).toBe('Joining');
  await world.clock.advance(HOUR);
  end();
  await world.clock.advance(59 * SECOND);
  await quiet();
  const [token] = await world.all(Secret);
  expect(Date.parse(token.stringData.expiration)).toBeGreaterThan(world.clock.now());
  expect(await world.join()).toBe('demo-node1');
});

// Drains, through the real scaler and node host, on a fake clock.
import { expect, test } from 'vitest';
import { Pod, TenantNode } from '../../src/clusters/kubernetes.ts';
import { HOUR, MINUTE, SECOND } from '../../src/host/clock.ts';
import { Cluster } from '../../src/kinds/cluster.ts';
import { Event } from '../../src/kinds/event.ts';
import { Node, NodeClaim } from '../../src/kinds/node.ts';
import { eventually as expectSoon, nodeWorld } from '../support/nodes.ts';
import { key, ME, quiet } from '../support/runtime.ts';
import { allow, finish, isOpen, nodeFor, place, podsOf } from '../support/work.ts';

const expectStatus = (world, node) => expectSoon(async () => (await world.record(node))?.status);
const warnings = async ({ store }, reason) =>
  (await store.list(Event)).items.flatMap((event) => (event.reason === reason ? event.message : []));

/** Runs `act` once, just before the first call of the daemon's that `matches`. */
function before(world, matches, act) {
  return new Promise((resolve) => {
    world.intercept = async (call) => {
      if (!matches(call)) return;
      world.intercept = () => {};
      resolve(await act());
    };
  });
}

const MOMENTS = {
  'the cordon': ({ method, args: [kind] }) => method === 'patch' && kind === TenantNode,
  'the second look': ({ method, args: [kind] }) => method === 'list' && kind === Pod,
  'the end of its DaemonSets': ({ method, args: [kind] }) => method === 'delete' && kind === Pod,
};

test.each(Object.keys(MOMENTS))(
  'a Job that lands on an idle node just before %s keeps it, and finishes',
  async (moment) => {
    const world = await nodeWorld();
    const node = await nodeFor(world, 'web');
    await place(world, 'logs', node, { kind: 'DaemonSet' });
    const landed = before(world, MOMENTS[moment], () => place(world, 'job', node, { kind: 'Job' }));
    await world.tenant.delete(Pod, key('web'));
    await landed;
    await world.pass(10 * MINUTE, 5 * MINUTE);
    await expectSoon(() => isOpen(world, node)).toBe(true);
    await expectStatus(world, node).toMatchObject({ phase: 'Running' });
    expect(await podsOf(world)).toContain('job');
    await world.bind('job', node, { phase: 'Succeeded' });
    await expectSoon(world.remains).toEqual([]);
  },
);

test('a Job that lands as the record is deleted still finishes', async () => {
  const world = await nodeWorld();
  const node = await nodeFor(world, 'web');
  const isDeletion = ({ method, args: [kind] }) => method === 'delete' && kind === Node;
  const landed = before(world, isDeletion, () => place(world, 'job', node, { kind: 'Job' }));
  await world.tenant.delete(Pod, key('web'));
  await landed;
  await world.pass(MINUTE);
  expect([await podsOf(world), await world.all(NodeClaim)]).toMatchObject([
    ['job'],
    [{ status: { phase: 'Running' } }],
  ]);
  await world.bind('job', node, { phase: 'Succeeded' });
  await expectSoon(world.remains).toEqual([]);
});

test('a pod that arrives while the DaemonSets of an idle node are ending gets that node', async () => {
  const world = await nodeWorld();
  const node = await nodeFor(world, 'web');
  await place(world, 'logs', node, { kind: 'DaemonSet', slow: true });
  await world.tenant.delete(Pod, key('web'));
  await expectStatus(world, node).toMatchObject({
    reason: 'Idle',
    message: 'waiting for pod default/logs to end',
  });
  await place(world, 'next');
  await expectSoon(() => isOpen(world, node)).toBe(true);
  expect(world.market.rentals).toBe(1);
});

test('a deleted node waits for its budget and its Job, says so, and holds up no other', async () => {
  const world = await nodeWorld();
  const [stuck, other] = [await nodeFor(world, 'db'), await nodeFor(world, 'web')];
  await allow(world, 'db', 0);
  await place(world, 'job', stuck, { kind: 'Job' });
  await place(world, 'logs', stuck, { kind: 'DaemonSet' });
  for (const node of [stuck, other]) await world.store.delete(Node, world.key(node));
  await expectStatus(world, other).toBeUndefined();
  await expectStatus(world, stuck).toMatchObject({
    phase: 'Draining',
    message:
      'pod default/db is held by the PodDisruptionBudget db-floor (healthy pods: 1, needed: 1); pod default/job runs the Job owner',
  });

  await world.crash();
  await world.start({ serving: false });
  await world.pass(10 * MINUTE, 5 * MINUTE);
  await world.serve();
  await allow(world, 'db', 1);
  await expectSoon(() => podsOf(world)).toEqual(['job', 'logs']);
  await world.bind('job', stuck, { phase: 'Succeeded' });
  await expectSoon(world.remains).toEqual([]);
});

const OVERRIDES = {
  'its claim is deleted': (world, node) => world.store.delete(NodeClaim, world.key(node)),
  'it is deleted with kubectl': (world, node) => world.tenant.delete(TenantNode, key(node, '')),
  'its machine dies': (world, node) => world.market.lose(node),
  'its cluster stops': (world) => world.store.patch(Cluster, world.cluster, { spec: { running: false } }, ME),
  'its cluster is deleted': (world) => world.store.delete(Cluster, world.cluster),
};

test.each(Object.keys(OVERRIDES))('a stuck drain ends at once when %s', async (how) => {
  const world = await nodeWorld();
  const node = await nodeFor(world, 'job', { kind: 'Job' });
  await world.store.delete(Node, world.key(node));
  await expectStatus(world, node).toMatchObject({ phase: 'Draining' });
  await OVERRIDES[how](world, node);
  await expectStatus(world, node).toBeUndefined();
  expect(await world.all(NodeClaim)).toEqual([]);
});

test('before a contract ends, what its budget or protection still holds is ended gracefully, with a warning', async () => {
  const world = await nodeWorld({ idleHoldSeconds: 3600, consolidate: false });
  world.market.lifetime = HOUR;
  const node = await nodeFor(world, 'db', { slow: true });
  await allow(world, 'db', 0);
  await place(world, 'web', node);
  await place(world, 'job', node, { kind: 'Job' });
  await place(world, 'logs', node, { kind: 'DaemonSet' });
  await world.pass(45 * MINUTE, 15 * MINUTE);
  await world.join();
  await expectSoon(() => podsOf(world)).toEqual(['db', 'job', 'logs']);
  await expectStatus(world, node).toMatchObject({
    reason: 'Expiring',
    message: expect.stringMatching(/db-floor.*runs the Job/),
    next: expect.stringContaining('ended shortly before the contract is'),
  });

  await world.pass(15 * MINUTE - 46 * SECOND, 5 * MINUTE);
  expect(await podsOf(world)).toEqual(['db', 'job', 'logs']);
  const graces = [];
  world.intercept = ({ method, args: [kind, , options] }) =>
    method === 'delete' && kind === Pod && graces.push(options.gracePeriodSeconds);
  await world.pass(SECOND);
  await expectSoon(() => podsOf(world)).toEqual(['db-', 'logs']);
  expect(graces).toEqual([30, 30]);
  expect(await warnings(world, 'DrainOverdue')).toEqual([expect.stringMatching(/db-floor.*runs the Job/)]);
  await finish(world, 'db');
  await expectStatus(world, node).toBeUndefined();
});

/** Two nodes, of which the first has only a small pod that fits on the second. `prepare` runs before it is found so. */
async function underused(prepare) {
  const world = await nodeWorld({ consolidateAfterSeconds: 60 });
  const [node] = [await nodeFor(world, 'gone'), await nodeFor(world, 'big')];
  await place(world, 'web', node, { requests: { cpu: '50m' } });
  await world.tenant.delete(Pod, key('gone'));
  await prepare?.(world, node);
  await world.pass(MINUTE);
  return { world, node };
}

test('an underused node is emptied and released', async () => {
  const { world, node } = await underused();
  await expectStatus(world, node).toBeUndefined();
  expect(await podsOf(world)).toEqual(['big']);
});

test('an underused node is kept, with all its pods, if protected work lands just before the cordon', async () => {
  const { world, node } = await underused((own, name) => {
    void before(own, MOMENTS['the cordon'], () => place(own, 'job', name, { kind: 'Job' }));
  });
  await expectSoon(() => podsOf(world)).toEqual(['big', 'job', 'web']);
  await quiet();
  await expectSoon(() => isOpen(world, node)).toBe(true);
  expect(await podsOf(world)).toEqual(['big', 'job', 'web']);
});

test('an underused node whose evictions are refused for five minutes is kept, and left alone', async () => {
  const { world, node } = await underused((own) => {
    own.refusal = 'admission webhook "guard" denied the request';
  });
  const message = 'pod default/web cannot be evicted: admission webhook "guard" denied the request';
  await expectStatus(world, node).toMatchObject({ reason: 'Underused', message });
  await world.pass(5 * MINUTE, MINUTE);
  await expectStatus(world, node).toMatchObject({
    phase: 'Running',
    drainFailure: { message: `for 5m, ${message}` },
  });
  world.refusal = undefined;
  await world.pass(10 * MINUTE, MINUTE);
  expect([await isOpen(world, node), await podsOf(world)]).toEqual([true, ['big', 'web']]);
  expect(await warnings(world, 'DrainBackedOut')).toHaveLength(1);
});

/** A drain with a crash in place of the daemon's write number `fatal`. Resolves to whether there were that many. */
async function drainWithCrash(fatal) {
  const world = await nodeWorld();
  const node = await nodeFor(world, 'web', { slow: true });
  await place(world, 'logs', node, { kind: 'DaemonSet', slow: true });
  await quiet();
  let writes = 0;
  let restarted;
  world.intercept = ({ isWrite }) => {
    if (isWrite && ++writes === fatal) restarted = world.crash().then(() => world.start());
  };
  await world.store.delete(Node, world.key(node));
  for (const pods of [['logs', 'web-'], ['logs-']]) {
    await expectSoon(() => podsOf(world)).toEqual(pods);
    await restarted;
    await quiet();
    expect([await podsOf(world), await isOpen(world, node)], `write ${fatal}`).toEqual([pods, false]);
    await finish(world, pods.at(-1).slice(0, -1));
  }
  await expectSoon(world.remains).toEqual([]);
  world.intercept = () => {};
  await restarted;
  await world.crash();
  return restarted !== undefined;
}

test('a drain keeps its order and leaves nothing, between whichever two writes the daemon crashes', async () => {
  let fatal = 1;
  while (await drainWithCrash(fatal)) fatal++;
  expect(fatal).toBeGreaterThan(15);
});

// Nodes and sellers that fail, through the real scaler, node host and claims, on a fake clock.
import { expect, test } from 'vitest';
import { Pod, TenantEvent, TenantNode } from '../../src/clusters/kubernetes.ts';
import { infraKey } from '../../src/clusters/names.ts';
import { HOUR, MINUTE, SECOND } from '../../src/host/clock.ts';
import { Cluster } from '../../src/kinds/cluster.ts';
import { Event } from '../../src/kinds/event.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { Node, NodeClaim } from '../../src/kinds/node.ts';
import { Bidder } from '../../src/kinds/parties.ts';
import { eventually as expectSoon, nodeWorld, OFFER, STATUS } from '../support/nodes.ts';
import { key, ME, quiet } from '../support/runtime.ts';
import { nodeFor, place, podsOf } from '../support/work.ts';

const OTHER = { ...OFFER, did: 'did:plc:other' };
const names = async (world, kind) => (await world.all(kind)).map(({ metadata }) => metadata.name);
const expectStatus = (world, node, kind = Node) =>
  expectSoon(async () => (await world.store.get(kind, world.key(node)))?.status);
const scalerOf = async ({ store, cluster }) => (await store.get(Cluster, cluster)).status.scaler;

test('a burst up and back to zero leaves nothing, though the daemon keeps crashing', async () => {
  const world = await nodeWorld({ maxNodes: 20 });
  const pods = Array.from({ length: 20 }, (_, index) => `web${index}`);
  let [writes, crashes, restarted] = [0, 0, undefined];
  world.intercept = ({ isWrite }) => {
    // Each life is longer than the last, since it begins by repeating writes for every node.
    if (!isWrite || restarted || ++writes < 10 * (crashes + 1)) return;
    [writes, crashes] = [0, crashes + 1];
    restarted = world
      .crash()
      .then(() => world.start())
      .then(() => (restarted = undefined));
  };
  for (const pod of pods) await place(world, pod, undefined, { requests: { cpu: '600m' } });
  // Passes that lose a race for the cluster's one Infra are retried after a pause.
  const inTime = (read) => expect.poll(() => world.clock.advance(100).then(read), { timeout: 30_000 });
  await inTime(() => world.market.rentals).toBe(20);
  for (const pod of pods.slice(0, 10)) await world.bind(pod, await world.join());
  for (const pod of pods) await world.tenant.delete(Pod, key(pod));
  await inTime(world.remains).toEqual([]);
  world.intercept = () => {};
  await restarted;
  expect([world.market.rentals, crashes > 5]).toEqual([20, true]);
});

test('a machine that comes after its node was given up is released, across a restart, until that is confirmed', async () => {
  const world = await nodeWorld({ joinTimeoutSeconds: 60, maxNodes: 1 });
  Object.assign(world.market, { stopAt: 'booting', stalled: true });
  await world.addPod();
  await expectStatus(world, 'demo-node1', NodeClaim).toMatchObject({ phase: 'Provisioning' });
  await world.pass(MINUTE);
  await world.tenant.delete(Pod, key('web'));
  await world.crash();
  await world.start();
  await world.tenant.create(TenantNode, { metadata: key('demo-node1', '') }, ME);
  await world.pass(HOUR, 30 * MINUTE);
  await expectStatus(world, 'demo-node1').toMatchObject({
    ending: { reason: 'JoinTimeout' },
    message: 'the bidder is away',
  });
  expect(await world.all(TenantNode)).toEqual([]);
  world.market.resume();
  await expectSoon(world.remains).toEqual([]);
});

test('of several idle nodes, one whose bidder hangs on release says why, and the rest go on time', async () => {
  const world = await nodeWorld({ idleHoldSeconds: 60 });
  const pods = ['a', 'b', 'c', 'd'];
  for (const pod of pods) await nodeFor(world, pod);
  world.market.stalled = 'demo-node1';
  for (const pod of pods) await world.tenant.delete(Pod, key(pod));
  await expectSoon(async () => Object.keys((await scalerOf(world)).idleSince)).toHaveLength(4);
  await world.pass(MINUTE);
  await expectSoon(() => world.all(Node)).toMatchObject([
    {
      metadata: { name: 'demo-node1' },
      status: { phase: 'Draining', message: 'the bidder is away', next: 'Wait.' },
    },
  ]);
  world.market.resume();
  await expectSoon(world.remains).toEqual([]);
});

const PHASES = {
  bidding: 'Bidding',
  accepted: 'Provisioning',
  booting: 'Provisioning',
  held: 'Joining',
  joined: 'Running',
};
const DELETIONS = {
  claim: (world) => world.store.delete(NodeClaim, world.key('demo-node1')),
  Infra: (world) => world.store.delete(Infra, infraKey(world.cluster)),
  record: (world) => world.store.delete(Node, world.key('demo-node1')),
};
const cases = Object.keys(DELETIONS).flatMap((what) => Object.keys(PHASES).map((phase) => [what, phase]));

test.each(cases)(
  'the %s that is deleted while its machine is %s goes with no hand edit',
  async (what, phase) => {
    const world = await nodeWorld({ idleHoldSeconds: 60 });
    world.market.stopAt = phase === 'joined' ? undefined : phase;
    await (phase === 'joined' ? nodeFor(world, 'web') : place(world, 'web'));
    await expectStatus(world, 'demo-node1', NodeClaim).toMatchObject({ phase: PHASES[phase] });
    await world.store.patch(Cluster, world.cluster, { spec: { maxNodes: 0 } }, ME);
    const { kind, metadata } = await DELETIONS[what](world);
    const uids = async () =>
      (await world.all({ NodeClaim, Infra, Node }[kind])).map((each) => each.metadata.uid);
    await expectSoon(uids).not.toContain(metadata.uid);
    // Or the pod would ask for another node.
    await world.tenant.delete(Pod, key('web'));
    await world.pass(3 * MINUTE);
    await expectSoon(world.remains).toEqual([]);
  },
);

test.each([['machine'], ['node'], ['machine', 'node']].map((gone) => [gone]))(
  'a claim can be deleted after %j went while no daemon ran',
  async (gone) => {
    const world = await nodeWorld();
    const node = await nodeFor(world, 'web');
    await world.crash();
    if (gone.includes('machine')) await world.market.lose(node);
    if (gone.includes('node')) await world.tenant.delete(TenantNode, key(node, ''));
    await world.store.delete(NodeClaim, world.key(node));
    await world.start();
    await expectSoon(world.remains).toEqual([]);
  },
);

test.each([
  ['exits', 'GuestLost', (world) => world.market.lose('demo-node1')],
  ['never joins', 'JoinTimeout', (world) => world.pass(5 * MINUTE)],
])('a machine that %s gives a reason, is released, and another bidder is tried', async (_, reason, fail) => {
  const world = await nodeWorld({ idleHoldSeconds: 60 });
  world.market.offers = [OFFER, OTHER];
  await world.addPod();
  await expectStatus(world, 'demo-node1', NodeClaim).toMatchObject({ phase: 'Joining', winner: OFFER.did });
  await fail(world);
  await expectStatus(world, 'demo-node1').toMatchObject({ phase: 'Ended', reason });
  await expectSoon(world.waiting).toMatchObject([{ reason: 'Backoff' }]);
  await world.pass(MINUTE);
  expect(await world.join()).toBe('demo-node2');
  await expectSoon(() => world.all(NodeClaim)).toMatchObject([{ status: { winner: OTHER.did } }]);
});

test('a node may join until the deadline that was set, and misses back off and show on the cluster', async () => {
  const world = await nodeWorld({ joinTimeoutSeconds: 1200, idleHoldSeconds: 60 });
  await world.addPod();
  for (const [index, pause] of [15, 30, 60].entries()) {
    const node = `demo-node${index + 1}`;
    await expectStatus(world, node, NodeClaim).toMatchObject({ phase: 'Joining' });
    await world.pass(20 * MINUTE, 10 * MINUTE);
    await expectStatus(world, node).toMatchObject({ reason: 'JoinTimeout' });
    await world.tenant.create(TenantNode, { metadata: key(node, '') }, ME);
    await expectSoon(() => world.all(TenantNode)).toEqual([]);
    await expectSoon(() => scalerOf(world)).toMatchObject({
      failures: index + 1,
      waiting: [{ reason: 'Backoff' }],
    });
    expect(Date.parse((await scalerOf(world)).backoffUntil) - world.clock.now()).toBe(pause * SECOND);
    await world.pass(pause * SECOND, MINUTE);
  }
  expect((await world.store.list(Event)).items.filter(({ reason }) => reason === 'NodeFailed')).toMatchObject(
    [{ count: 3 }],
  );
  await expectStatus(world, 'demo-node4', NodeClaim).toMatchObject({ phase: 'Joining' });
  await world.pass(20 * MINUTE - 1, 10 * MINUTE);
  expect(await world.join()).toBe('demo-node4');
});

async function eventsOf(world) {
  return (await world.all(TenantEvent)).map(({ reason, message }) => `${reason}: ${message}`).join('\n');
}

test.each([{ 'ephemeral-storage': '10Gi' }, { memory: '1Gi' }, { cpu: '1' }])(
  'nothing is rented for a pod that asks for all of the largest offer, %j, and it is told why',
  async (requests) => {
    const world = await nodeWorld();
    await place(world, 'web', undefined, { requests });
    await expectSoon(() => eventsOf(world)).toContain('TooLarge');
    await world.pass(MINUTE);
    expect(world.market.rentals).toBe(0);
  },
);

test('a pod that fits the advertised disk and not the real one rents a few nodes in twelve hours, and is told why', async () => {
  const world = await nodeWorld({ idleHoldSeconds: 60 });
  await place(world, 'web', undefined, { requests: { 'ephemeral-storage': '8Gi' } });
  const conditions = [{ type: 'PodScheduled', status: 'False', reason: 'Unschedulable' }];
  await world.tenant.patch(Pod, key('web'), { status: { conditions } }, STATUS);
  const end = world.clock.now() + 12 * HOUR;
  while (world.clock.now() < end) {
    await quiet();
    const isRenting = (await names(world, Node)).length > (await names(world, TenantNode)).length;
    const isLeaving = (await world.all(Node)).some(({ spec }) => spec.drain);
    if (isRenting && !isLeaving) await world.join({}, { allocatable: { 'ephemeral-storage': '7Gi' } });
    await world.pass((await names(world, Node)).length > 0 ? 30 * SECOND : 4 * MINUTE, 4 * MINUTE);
  }
  expect(world.market.rentals).toBeGreaterThan(0);
  expect(world.market.rentals).toBeLessThanOrEqual(5);
  expect(await eventsOf(world)).toContain('SchedulerRefused');
});

/** A node with a pod, which has just turned not Ready. No link is ever up in this world. */
async function darkNode(offers, spec) {
  const world = await nodeWorld({ idleHoldSeconds: 60, replaceBeforeSeconds: 1, ...spec });
  world.market.lifetime = 2 * HOUR;
  const node = await nodeFor(world, 'web');
  world.market.offers = offers;
  await world.setReady(node, 'Unknown');
  await expectStatus(world, node).toMatchObject({ reason: 'NotReady' });
  async function expectKeptFor(ms) {
    await world.pass(ms - MINUTE, MINUTE);
    expect(await podsOf(world)).toEqual(['web']);
    await world.pass(3 * MINUTE);
    await expectSoon(() => podsOf(world)).toEqual([]);
  }
  return { world, node, expectKeptFor };
}

async function ownBidder({ store }, did) {
  const refs = { plcRef: { name: 'plc' }, pdsRef: { name: 'pds' }, accountRef: { path: 'account' } };
  const spec = {
    ...refs,
    guestControlPlaneRef: { name: 'guests' },
    capacity: { cpus: 8, mem: '8G', disk: '100G' },
  };
  await store.create(Bidder, { metadata: key('local'), spec }, ME);
  await store.patch(Bidder, key('local'), { status: { did } }, STATUS);
}

test("a dark seller's node is given up after ten minutes, while another seller is heard", async () => {
  const { world, node, expectKeptFor } = await darkNode([OTHER]);
  await expectStatus(world, node).toMatchObject({ message: expect.stringContaining('while ours works') });
  await expectKeptFor(10 * MINUTE);
});

test('a node outlasts our own outage, and has its whole time again afterwards', async () => {
  const { world, node, expectKeptFor } = await darkNode([OTHER]);
  await world.pass(5 * MINUTE);
  world.market.problem = new Error('no route to host');
  await world.pass(70 * MINUTE, MINUTE);
  await expectStatus(world, node).toMatchObject({
    phase: 'Running',
    message: expect.stringContaining('The fault may be ours: the market cannot be read (no route to host)'),
  });
  world.market.problem = undefined;
  await expectKeptFor(10 * MINUTE);
});

test.each(['sleep', 'restart'])('a node has its whole time again after our %s', async (how) => {
  const { world, expectKeptFor } = await darkNode([OTHER]);
  await world.pass(9 * MINUTE);
  if (how === 'restart') await world.crash();
  world.clock.sleep(HOUR);
  if (how === 'restart') await world.start();
  await expectKeptFor(10 * MINUTE);
});

test('a node that is joining when our host goes to sleep is not given up on waking', async () => {
  const world = await nodeWorld();
  await world.addPod();
  await expectStatus(world, 'demo-node1', NodeClaim).toMatchObject({ phase: 'Joining' });
  await world.pass(59 * SECOND);
  world.clock.sleep(HOUR);
  await world.pass(50 * SECOND, 10 * SECOND);
  expect(await world.join()).toBe('demo-node1');
});

test.each([
  ['another', HOUR, OTHER],
  ["the node's", 10 * MINUTE, OFFER],
])(
  'when only a bidder of our own is heard, and it is %s, the node is kept for %i ms',
  async (_, time, own) => {
    const { world, expectKeptFor } = await darkNode([]);
    await ownBidder(world, own.did);
    world.market.offers = [own];
    await expectKeptFor(time);
  },
);

test('with nobody heard, a dark seller holds its pods and its place until its contract ends, and no longer', async () => {
  const { world, node, expectKeptFor } = await darkNode([{ ...OTHER, isAlive: false }], { maxNodes: 1 });
  world.market.stalled = true;
  await expectKeptFor(2 * HOUR);
  await expectStatus(world, node).toMatchObject({ ending: { reason: 'Expired' } });
  await world.addPod('next');
  expect(await world.join()).toBe('demo-node2');
});

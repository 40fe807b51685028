// Claims and nodes while the store, the vault or the cluster fails one kind of call, on a fake clock.
import { expect, test } from 'vitest';
import { Pod, Secret, TenantNode } from '../../src/clusters/kubernetes.ts';
import { infraKey } from '../../src/clusters/names.ts';
import { MINUTE, SECOND } from '../../src/host/clock.ts';
import { Cluster } from '../../src/kinds/cluster.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { ClusterLink, Node, NodeClaim } from '../../src/kinds/node.ts';
import { eventually as expectSoon, nodeWorld, OFFER, STATUS } from '../support/nodes.ts';
import { key, ME, quiet } from '../support/runtime.ts';

const NODE = 'demo-node1';
const first = async (world, kind) => (await world.all(kind))[0];
const kinds = async (world) => (await world.remains()).map((each) => each.split('/')[0]);
const gistOf = ({ metadata: { uid, deletionTimestamp }, spec, status }) => ({
  uid,
  deletionTimestamp,
  spec,
  status,
});
const writeOf =
  (wanted) =>
  ({ isWrite, args: [kind] }) =>
    isWrite && kind === wanted;
const readOf =
  (wanted) =>
  ({ method, args: [kind] }) =>
    method === 'get' && kind === wanted;
const inVault =
  (wanted, folder) =>
  ({ part, method, args: [ref] }) =>
    part === 'vault' && method === wanted && (ref.path ?? ref).startsWith(folder);

/** Fails each of the daemon's calls that `matches`, and notes the writes that get through. */
function fail(world, matches) {
  let failures = 0;
  const writes = [];
  world.intercept = (call) => {
    if (matches(call)) throw new Error(`failure ${++failures}`);
    if (call.isWrite) writes.push(call);
  };
  return {
    writes,
    retried: () => expectInTime(world, () => failures).toBeGreaterThan(3),
    end: () => (world.intercept = () => {}),
  };
}

const expectInTime = (world, read) => expectSoon(() => world.pass(SECOND).then(read));

async function removeByForce({ store }, kind, at) {
  await store.patch(kind, at, { metadata: { finalizers: null } }, ME);
  await store.delete(kind, at);
}

const TOKEN = ['Node', 'Secret', 'clusters'];
const CLAIM = ['Node', 'NodeClaim', 'Secret', 'clusters'];
const START = [
  ['the record', writeOf(Node), []],
  ['the look at the link', readOf(ClusterLink), ['Node']],
  ["the token's place in the vault", inVault('ensure', 'clusters/'), ['Node']],
  ["the token's Secret", writeOf(Secret), ['Node', 'clusters']],
  ['the claim', writeOf(NodeClaim), TOKEN],
  ['the bundle', inVault('put', 'contracts/'), CLAIM],
  [
    "the claim's status",
    ({ method, args }) => method === 'apply' && args[0] === NodeClaim,
    [...CLAIM, 'contracts'],
  ],
  ['the entry', writeOf(Infra), [...CLAIM, 'contracts']],
];

test.each(START)(
  'while %s fails no later step is taken, and then one machine is rented',
  async (_, call, made) => {
    const world = await nodeWorld();
    const fault = fail(world, call);
    await world.addPod();
    await fault.retried();
    expect([await kinds(world), world.market.rentals]).toEqual([made, 0]);
    const secrets = world.vault.workspace('shop');
    const token = async () =>
      (await Promise.all((await secrets.list('clusters/')).map((ref) => secrets.get(ref))))[0];
    const early = await token();
    const isKept = (now) => now === (early ?? now);
    fault.end();
    await expectInTime(world, () => first(world, NodeClaim)).toMatchObject({ status: { phase: 'Joining' } });
    expect([isKept(await token()), (await world.all(Secret)).length]).toEqual([true, 1]);
    await world.join();
    expect(world.market.rentals).toBe(1);
  },
);

test.each(START.slice(1))(
  'a node that is no longer wanted while %s fails leaves nothing',
  async (_, call) => {
    const world = await nodeWorld();
    const fault = fail(world, call);
    await world.addPod();
    await fault.retried();
    await world.tenant.delete(Pod, key('web'));
    await world.pass(SECOND);
    fault.end();
    await expectInTime(world, world.remains).toEqual([]);
  },
);

test('nothing is claimed until the link to the cluster listens', async () => {
  const world = await nodeWorld();
  await world.crash();
  await world.start({ serving: false });
  await expectSoon(() => first(world, ClusterLink)).toMatchObject({ status: { phase: 'Pending' } });
  const fault = fail(world, ({ method, args }) => method === 'apply' && args[0] === ClusterLink);
  await world.serve();
  await world.addPod();
  await fault.retried();
  await expectSoon(async () => (await world.record(NODE))?.status.message).toContain('waiting for');
  expect(await kinds(world)).toEqual(['Node']);
  fault.end();
  await expectInTime(world, () => world.market.rentals).toBe(1);
});

test.each([Cluster, Node, NodeClaim, Infra, ComputeContract].map((kind) => [kind.kind, kind]))(
  'a daemon that cannot read a %s ends nothing and rents nothing',
  async (_, kind) => {
    const world = await nodeWorld();
    await world.run();
    await quiet();
    const objects = async () =>
      (await Promise.all([Node, NodeClaim, Infra, ComputeContract, TenantNode].map(world.all)))
        .flat()
        .map(gistOf);
    const before = await objects();
    await world.crash();
    const fault = fail(world, readOf(kind));
    await world.start();
    await fault.retried();
    await world.pass(10 * MINUTE, 5 * MINUTE);
    expect(await objects()).toEqual(before);
  },
);

test('a node that was removed by force keeps its entry until its claim is known to be gone, and then not even its token', async () => {
  const world = await nodeWorld();
  world.market.stopAt = 'booting';
  await world.addPod();
  await expectSoon(() => first(world, NodeClaim)).toMatchObject({ status: { phase: 'Provisioning' } });
  await world.crash();
  await world.tenant.delete(Pod, key('web'));
  for (const kind of [Node, NodeClaim]) await removeByForce(world, kind, world.key(NODE));
  const fault = fail(world, readOf(NodeClaim));
  await world.start({ serving: false });
  await fault.retried();
  expect((await first(world, ComputeContract)).spec.release).toBeUndefined();
  fault.end();
  await world.serve();
  await world.pass(5 * MINUTE);
  await expectSoon(world.remains).toEqual([]);
});

test('the sweep comes round again by itself, and writes nothing when all is well', async () => {
  const world = await nodeWorld();
  await world.run();
  await world.pass(MINUTE);
  const calls = [];
  world.intercept = (call) => calls.push(call);
  await world.pass(5 * MINUTE);
  expect([calls.some(readOf(Infra)), calls.filter(({ isWrite }) => isWrite)]).toEqual([true, []]);
});

test('a record that was removed by force while no daemon ran takes its machine with it', async () => {
  const world = await nodeWorld();
  await world.run();
  await world.crash();
  await removeByForce(world, Node, world.key(NODE));
  await world.start();
  await expectSoon(world.remains).toEqual([]);
});

/** A claim that no record answers for, as an operator could write one. */
async function claimByHand(world, metadata = {}) {
  await world.vault.workspace('shop').put({ path: 'token' }, 'abcdef.secret');
  const spec = {
    clusterRef: { name: 'demo' },
    tokenRef: { path: 'token' },
    serverCARef: { path: 'ca' },
    nodeName: 'spare',
    slot: 9,
    size: { cpus: 1, mem: '1G', disk: '10G' },
    denyBidderDids: ['did:plc:late', 'did:plc:both'],
  };
  return world.store.create(NodeClaim, { metadata: { ...world.key('spare'), ...metadata }, spec }, ME);
}

test('a claim that is made again gets a contract of its own, and the old one is released', async () => {
  const world = await nodeWorld({ denyBidderDids: ['did:plc:both', 'did:plc:set'] });
  await claimByHand(world);
  await expectSoon(() => first(world, NodeClaim)).toMatchObject({ status: { phase: 'Joining' } });
  const old = await first(world, ComputeContract);
  expect(old.spec.denyBidderDids).toEqual(['did:plc:both', 'did:plc:set', 'did:plc:late']);
  await world.crash();
  await removeByForce(world, NodeClaim, world.key('spare'));
  await claimByHand(world);
  await world.start();
  const names = async () => (await world.all(ComputeContract)).map(({ metadata }) => metadata.name);
  await expectInTime(world, () => first(world, NodeClaim)).toMatchObject({ status: { phase: 'Joining' } });
  await expectSoon(names).toEqual([(await first(world, NodeClaim)).status.infra.computeContract]);
  expect([(await names()).includes(old.metadata.name), world.market.rentals]).toEqual([false, 2]);
});

test.each([
  ['has gone', (world) => removeByForce(world, Cluster, world.cluster)],
  ['is being deleted', (world) => world.store.delete(Cluster, world.cluster)],
  [
    'has been replaced by a namesake',
    async (world) => {
      await removeByForce(world, Cluster, world.cluster);
      await world.store.create(Cluster, { metadata: world.cluster, spec: { running: true } }, ME);
    },
  ],
])('when a cluster %s, its machines go and a new claim rents nothing', async (_, end) => {
  const world = await nodeWorld();
  await world.run();
  const { ownerReferences } = (await first(world, NodeClaim)).metadata;
  expect(ownerReferences).toMatchObject([{ uid: (await first(world, Cluster)).metadata.uid }]);
  await world.crash();
  await claimByHand(world, { ownerReferences, finalizers: ['nodeclaim.socialweb.computer/release'] });
  await end(world);
  await world.start({ serving: false });
  await expectSoon(world.remains).toEqual([`Node/${NODE}`, 'token']);
  expect([await world.all(Node), world.market.rentals]).toEqual([[], 1]);
});

test('a claim waits for an Infra that is being deleted, and then rents under a new one', async () => {
  const world = await nodeWorld();
  await world.run();
  world.market.stalled = true;
  const { metadata, spec } = await world.store.delete(Infra, infraKey(world.cluster));
  await claimByHand(world);
  const claim = () => world.store.get(NodeClaim, world.key('spare'));
  await expectSoon(claim).toMatchObject({ status: { phase: 'Bidding' } });
  await quiet();
  expect([(await first(world, Infra)).spec, world.market.rentals]).toEqual([spec, 1]);
  world.market.resume();
  await expectSoon(claim).toMatchObject({ status: { phase: 'Joining' } });
  expect((await first(world, Infra)).metadata.uid).not.toBe(metadata.uid);
});

test('an adoption writes no secret, keeps the record, and takes over the entry that there is', async () => {
  const world = await nodeWorld();
  await world.run();
  await quiet();
  const [record, { spec }] = [await world.record(NODE), await first(world, Infra)];
  await world.crash();
  await removeByForce(world, NodeClaim, world.key(NODE));
  const fault = fail(world, writeOf(Infra));
  await world.start();
  await fault.retried();
  expect((await first(world, NodeClaim)).status).toMatchObject({ phase: 'Adopting' });
  expect((await first(world, NodeClaim)).status.joinedAt).toBeUndefined();
  const { writes } = fail(world, () => false);
  await expectInTime(world, () => first(world, NodeClaim)).toMatchObject({ status: { phase: 'Running' } });
  const secrets = [...fault.writes, ...writes].filter(
    ({ method, args }) => method === 'put' || method === 'ensure' || args[0] === Secret,
  );
  expect([secrets, gistOf(await world.record(NODE)), world.market.rentals]).toEqual([[], gistOf(record), 1]);
  const nodeClaimRef = { name: NODE, uid: (await first(world, NodeClaim)).metadata.uid };
  expect((await first(world, Infra)).spec).toEqual({ ...spec, nodes: [{ ...spec.nodes[0], nodeClaimRef }] });
});

test('a join is recorded on the node before the claim, and the claim keeps its time', async () => {
  const world = await nodeWorld();
  await world.addPod();
  await expectSoon(() => first(world, NodeClaim)).toMatchObject({ status: { phase: 'Joining' } });
  const state = async () => [
    (await world.record(NODE)).status.phase,
    (await first(world, NodeClaim)).status.phase,
  ];
  let fault = fail(world, writeOf(Node));
  await world.tenant.create(TenantNode, { metadata: key(NODE, '') }, ME);
  await fault.retried();
  expect(await state()).toEqual(['Pending', 'Joining']);
  fault = fail(world, writeOf(NodeClaim));
  await expectInTime(world, state).toEqual(['Running', 'Joining']);
  fault.end();
  await expectInTime(world, state).toEqual(['Running', 'Running']);
  expect((await first(world, NodeClaim)).status).toMatchObject({
    joinedAt: (await world.record(NODE)).status.joinedAt,
    infra: { computeContract: (await first(world, ComputeContract)).metadata.name },
  });
});

test.each([
  ['its machine is lost', (world) => world.market.lose(NODE), 'GuestLost', 'the guest ended', OFFER.did],
  [
    'its claim is deleted',
    (world) => world.store.delete(NodeClaim, world.key(NODE)),
    'ClaimGone',
    'its claim was deleted',
    undefined,
  ],
])(
  'a node that ends because %s says so, and blames its bidder only if it may',
  async (_, end, reason, words, bidder) => {
    const world = await nodeWorld({ idleHoldSeconds: 60 });
    await world.addPod();
    await expectSoon(() => world.record(NODE)).toMatchObject({ status: { claimed: true } });
    await expectSoon(() => first(world, NodeClaim)).toMatchObject({ status: { phase: 'Joining' } });
    await end(world);
    await expectSoon(() => world.record(NODE)).toMatchObject({
      status: { phase: 'Ended', ending: { reason, message: expect.stringContaining(words) } },
    });
    expect((await world.record(NODE)).status.ending.bidder).toBe(bidder);
  },
);

test('a node that nobody bids for ends with that reason, blames nobody, and is not asked for again at once', async () => {
  const world = await nodeWorld({ idleHoldSeconds: 60 });
  world.market.stopAt = 'bidding';
  await world.addPod();
  await expectSoon(() => first(world, ComputeContract)).toMatchObject({ status: { phase: 'Requesting' } });
  const status = { phase: 'Failed', reason: 'NoBids', message: 'nobody bid' };
  await world.store.patch(
    ComputeContract,
    (await first(world, ComputeContract)).metadata,
    { status },
    STATUS,
  );
  await expectSoon(() => world.record(NODE)).toMatchObject({
    status: { phase: 'Ended', ending: { reason: 'NoBids', message: expect.stringContaining('nobody bid') } },
  });
  await quiet();
  expect([(await world.record(NODE)).status.ending.bidder, await world.record('demo-node2')]).toEqual([
    undefined,
    undefined,
  ]);
  await expectInTime(world, () => world.record('demo-node2')).toBeDefined();
});

test("a running node's claim is not written again", async () => {
  const world = await nodeWorld();
  await world.run();
  await world.crash();
  const calls = [];
  world.intercept = (call) => calls.push(call);
  await world.start();
  await expectSoon(() => calls.some(readOf(ComputeContract))).toBe(true);
  await quiet();
  expect(calls.some(writeOf(NodeClaim))).toBe(false);
});

test("a node's token is revoked although neither its record can be written nor its release confirmed", async () => {
  const world = await nodeWorld({ idleHoldSeconds: 60 });
  await world.addPod();
  await expectSoon(() => first(world, NodeClaim)).toMatchObject({ status: { phase: 'Joining' } });
  await quiet();
  expect(await kinds(world)).toContain('Secret');
  world.market.stalled = true;
  const fault = fail(world, writeOf(Node));
  await world.store.delete(Node, world.key(NODE));
  await fault.retried();
  await expectSoon(() => kinds(world)).not.toContain('Secret');
});

// What is left while the call fails, of a node that had yet to join.
test.each([
  [
    "the claim's deletion",
    writeOf(NodeClaim),
    ['Node', 'NodeClaim', 'Infra', 'ComputeContract', 'Secret', 'clusters', 'contracts'],
  ],
  ["the entry's release", writeOf(Infra), ['Node', 'NodeClaim', 'Infra', 'ComputeContract', 'contracts']],
  [
    "the bundle's removal",
    inVault('remove', 'contracts/'),
    ['Node', 'NodeClaim', 'Infra', 'ComputeContract', 'contracts'],
  ],
  ["the token's revocation", inVault('remove', 'clusters/'), ['Node', 'clusters']],
  ["the record's status and finalizer", writeOf(Node), ['Node']],
])('while %s fails the record stays, and then all goes', async (_, call, left) => {
  const world = await nodeWorld({ idleHoldSeconds: 60 });
  await world.addPod();
  await expectSoon(() => first(world, NodeClaim)).toMatchObject({ status: { phase: 'Joining' } });
  await world.store.patch(Cluster, world.cluster, { spec: { maxNodes: 0 } }, ME);
  await quiet();
  const fault = fail(world, call);
  await world.store.delete(Node, world.key(NODE));
  await fault.retried();
  await expectInTime(world, () => kinds(world)).toEqual(left);
  fault.end();
  await expectInTime(world, world.remains).toEqual([]);
});

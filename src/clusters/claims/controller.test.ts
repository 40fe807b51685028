import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { key, ME, quiet, testRuntime } from '../../../test/support/runtime.ts';
import { Cache } from '../../control/cache.ts';
import { Infras } from '../../infra/infras.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { Infra } from '../../kinds/infra.ts';
import { NodeClaim } from '../../kinds/node.ts';
import { LocalVault } from '../../vault/local-vault.ts';
import { Nodes } from '../nodes.ts';

const receipt = { uri: 'at://did:plc:b/r/1', cid: 'c' };
const progress = { phase: 'network', timestamps: {}, requesterDid: 'did:plc:me', rfpUri: 'u', receipt };
const HELD = { phase: 'Held', secretsFetchedAt: '2026-01-01T00:00:00Z', contract: progress };

/** The real claim and Infra controllers. The test plays the requester, by writing each contract's status. */
async function setUp() {
  const runtime = testRuntime();
  const { store } = runtime;
  const vault = new LocalVault(join(runtime.dir, 'vault'));
  const secrets = vault.workspace('default');
  const contracts = new Cache(runtime, ComputeContract);
  const newNodes = () => new Nodes({ runtime, vault, contracts });
  const parts = [contracts, new Infras(runtime, contracts), newNodes()];
  for (const part of parts) await part.start();
  onTestFinished(() => Promise.all(parts.map((part) => part.stop())).then(() => vault.close()));
  await store.create(Cluster, { metadata: key('demo'), spec: { running: true } }, ME);
  await Promise.all([secrets.put({ path: 'token' }, 'abcdef.secret'), secrets.put({ path: 'ca' }, 'CA')]);

  const all = async (kind) => (await store.list(kind)).items;
  return {
    ...runtime,
    secrets,
    all,
    bundles: async () => (await secrets.list()).filter(({ path }) => path.startsWith('contracts/')),
    phase: async (name = 'n1') => (await store.get(NodeClaim, key(name)))?.status.phase,
    claim(name = 'n1', more = {}) {
      const refs = { clusterRef: { name: 'demo' }, tokenRef: { path: 'token' }, serverCARef: { path: 'ca' } };
      const spec = { ...refs, nodeName: name, slot: 1, size: { cpus: 1, mem: '1G', disk: '10G' }, ...more };
      return store.create(NodeClaim, { metadata: key(name), spec }, ME);
    },
    async contract() {
      await expect.poll(() => all(ComputeContract)).toHaveLength(1);
      return (await all(ComputeContract))[0];
    },
    setStatus: ({ metadata }, status) =>
      store.patch(ComputeContract, metadata, { status }, { ...ME, subresource: 'status' }),
    /** Does `work` while no claim's controller runs. */
    async restart(work) {
      await parts.pop().stop();
      await work();
      parts.push(newNodes());
      await parts.at(-1).start();
    },
    async remove(kind, { metadata }) {
      await store.delete(kind, metadata);
      await store.patch(kind, metadata, { metadata: { finalizers: null } }, ME);
    },
  };
}

test('claims made at once each get one contract and one bundle, under one Infra', async () => {
  const { claim, all, bundles } = await setUp();
  const names = Array.from({ length: 30 }, (_, index) => `n${index}`);
  await Promise.all(names.map((name) => claim(name)));
  await expect
    .poll(async () => (await all(ComputeContract)).map(({ spec }) => spec.vmName).toSorted())
    .toEqual(names.toSorted());
  expect([await all(Infra), await bundles()].map(({ length }) => length)).toEqual([1, 30]);
  expect(JSON.stringify([await all(Infra), await all(ComputeContract), await all(NodeClaim)])).not.toContain(
    'abcdef',
  );
});

test('a deleted claim stays, and says why, until its machine is gone; then nothing is left', async () => {
  const { claim, contract, setStatus, store, all, bundles, phase } = await setUp();
  await claim();
  const rental = await setStatus(await contract(), HELD);
  await expect.poll(phase).toBe('Joining');
  await store.delete(NodeClaim, key('n1'));
  await expect.poll(async () => (await contract()).spec.release).toBe(true);
  await setStatus(rental, { phase: 'Releasing', message: 'the bidder is away' });
  await expect.poll(async () => (await all(NodeClaim))[0].status.message).toBe('the bidder is away');

  await setStatus(rental, { phase: 'Released' });
  await expect.poll(async () => (await contract()).metadata.deletionTimestamp).toBeDefined();
  await store.patch(ComputeContract, rental.metadata, { metadata: { finalizers: null } }, ME);
  await expect
    .poll(async () => [await all(NodeClaim), await all(Infra), await bundles()])
    .toEqual([[], [], []]);
});

test('a claim whose contract is abandoned is lost, and its deletion waits for no bidder', async () => {
  const { claim, contract, setStatus, store, all, bundles, phase } = await setUp();
  await claim();
  const rental = await setStatus(await contract(), HELD);
  await expect.poll(phase).toBe('Joining');
  await setStatus(rental, { phase: 'Abandoned' });
  await expect.poll(phase).toBe('Lost');
  await expect.poll(async () => (await all(Infra))[0].spec.contracts).toMatchObject([{ state: 'Released' }]);
  await store.delete(NodeClaim, key('n1'));
  await expect.poll(async () => [await all(NodeClaim), await bundles()]).toEqual([[], []]);
  await expect.poll(async () => (await contract()).metadata.deletionTimestamp).toBeDefined();
});

test('a claim whose contract vanishes is lost, and rents nothing more', async () => {
  const { claim, contract, setStatus, remove, all, phase, bundles } = await setUp();
  await claim();
  const rental = await setStatus(await contract(), HELD);
  await expect.poll(phase).toBe('Joining');
  await quiet();
  await remove(ComputeContract, rental);
  await expect.poll(phase).toBe('Lost');
  await quiet();
  expect([await all(ComputeContract), await bundles()]).toEqual([[], []]);
});

test('the machine of a claim that vanishes before its node has joined is released', async () => {
  const { claim, contract, store, bundles } = await setUp();
  await claim();
  await contract();
  await quiet();
  // The controller would put a finalizer back at its next pass, and a change of metadata causes none.
  await store.patch(NodeClaim, key('n1'), { metadata: { finalizers: null } }, ME);
  await store.delete(NodeClaim, key('n1'));
  await expect.poll(async () => (await contract()).spec.release).toBe(true);
  expect(await bundles()).toEqual([]);
});

test('a claim with nothing to adopt fails, and rents nothing', async () => {
  const { claim, phase, all } = await setUp();
  await claim('n1', { adoptJoinedNode: receipt });
  await expect.poll(phase).toBe('Failed');
  expect(await all(Infra)).toEqual([]);
});

test.each([
  ['is held under its receipt', 'Running', HELD, receipt],
  ['has another receipt', 'Failed', HELD, { ...receipt, cid: 'other' }],
  ['is not held', 'Failed', { ...HELD, phase: 'Requesting' }, receipt],
  ['is to be released', 'Failed', HELD, receipt, { release: true }],
])('a claim that adopts a rental which %s is %s', async (_, outcome, status, adoptJoinedNode, spec = {}) => {
  const { claim, contract, setStatus, store, phase, restart } = await setUp();
  const lost = await claim();
  const rental = await setStatus(await contract(), HELD);
  await expect.poll(phase).toBe('Joining');
  await restart(async () => {
    await store.patch(NodeClaim, lost.metadata, { metadata: { finalizers: null } }, ME);
    await store.delete(NodeClaim, lost.metadata);
    await store.patch(ComputeContract, key(rental.metadata.name), { spec }, ME);
    await setStatus({ metadata: key(rental.metadata.name) }, status);
    await claim('n1', { adoptJoinedNode });
  });
  await expect.poll(phase).toBe(outcome);
});

test('a claim waits out a missing secret instead of failing', async () => {
  const { claim, secrets, phase, clock } = await setUp();
  await claim('n1', { tokenRef: { path: 'later' } });
  await quiet();
  expect(await phase()).toBe('Pending');
  await secrets.put({ path: 'later' }, 'abcdef.secret');
  await clock.advance(500);
  await expect.poll(phase).toBe('Bidding');
});

test('a claim that no Node record answers for is released when its cluster stops', async () => {
  const { claim, contract, store } = await setUp();
  await claim();
  await contract();
  await store.patch(Cluster, key('demo'), { spec: { running: false } }, ME);
  await expect.poll(async () => (await contract()).spec.release).toBe(true);
});

test("a claim asks for its cluster's isolation, gives a slow VM time, and shows a bidder's preparing", async () => {
  const { store, claim, contract, setStatus, all } = await setUp();
  await store.patch(Cluster, key('demo'), { spec: { isolation: 'vm', joinTimeoutSeconds: 400 } }, ME);
  await claim();
  const asked = await contract();
  expect(asked.spec).toMatchObject({ isolation: 'vm', vmReadyTimeoutSec: 400 });
  const preparation = { firstSeenAt: '2026-01-01T00:00:00Z', lastSeenAt: '2026-01-01T00:02:00Z' };
  await setStatus(asked, { phase: 'Requesting', reason: 'Preparing', message: 'unpacking', preparation });
  await expect
    .poll(async () => (await all(NodeClaim))[0].status)
    .toMatchObject({ phase: 'Bidding', message: 'unpacking', preparingAt: preparation.lastSeenAt });
});

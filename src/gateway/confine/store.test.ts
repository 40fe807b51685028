import { describe, expect, test } from 'vitest';
import { ME, testRuntime } from '../../../test/support/runtime.ts';
import { recordWarning } from '../../control/events.ts';
import { placing } from '../../daemon/replicas/placement.ts';
import { KINDS } from '../../kinds/all.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { Event } from '../../kinds/event.ts';
import { EphemeralInfra, Infra } from '../../kinds/infra.ts';
import {
  CONTRACT_FINALIZER,
  REPLICA_LABEL,
  RESTORE_ANNOTATION,
  SESSION_ANNOTATION,
} from '../../kinds/names.ts';
import { Requester } from '../../kinds/parties.ts';
import { quotas } from '../../kinds/quotas.ts';
import { mergePatch } from '../../store/json.ts';
import { confinedStore } from './store.ts';

const key = (name) => ({ namespace: 'alice', name });
const draft = (name, spec = {}) => ({ metadata: key(name), spec });
const entries = (count, more = { state: 'Requested' }) =>
  Array.from({ length: count }, (_, index) => ({ name: `e${index}`, ...more }));
const reasonOf = (work) =>
  work.then(
    () => 'allowed',
    (error) => error.reason ?? error,
  );

function aMember(given = {}, wrap = (store) => store) {
  const runtime = testRuntime();
  const { store } = runtime;
  const limits = quotas.parse(given);
  const leaving = new AbortController();
  const confines = { workspace: 'alice', quotas: () => limits, gone: leaving.signal };
  return {
    leaving,
    confines,
    runtime,
    store,
    limits,
    mine: confinedStore(wrap(store), confines),
    names: async (kind) => (await store.list(kind)).items.map(({ metadata }) => metadata.name),
    setStatus: (kind, name, status) =>
      store.patch(kind, key(name), { status }, { ...ME, subresource: 'status' }),
  };
}

test('only some kinds are read, and fewer written', async () => {
  const { mine } = aMember();
  const allowed = async (use) => {
    const reasons = await Promise.all(KINDS.map((kind) => reasonOf(use(kind))));
    return KINDS.filter((_, index) => reasons[index] !== 'Forbidden').map(({ kind }) => kind);
  };
  const written = ['ComputeContract', 'Infra', 'EphemeralInfra', 'Cluster'];
  for (const read of [
    (kind) => mine.get(kind, key('a')),
    (kind) => mine.list(kind),
    (kind) => mine.watch(kind, {}, '0', AbortSignal.abort()).next(),
  ])
    expect(await allowed(read)).toEqual([...written, 'Node', 'NodeClaim', 'Event']);
  for (const write of [
    ...['create', 'update', 'apply'].map((verb) => (kind) => mine[verb](kind, draft('a'), ME)),
    (kind) => mine.patch(kind, key('a'), {}, ME),
    (kind) => mine.delete(kind, key('a')),
  ])
    expect(await allowed(write)).toEqual(written);
});

test('no verb reaches another workspace', async () => {
  const { mine, store } = aMember();
  const metadata = { namespace: 'bob', name: 'his' };
  const { resourceVersion } = await mine.list(Infra);
  const his = await store.create(Infra, { metadata }, ME);
  await mine.create(Infra, draft('hers'), ME);
  const reasons = [
    mine.get(Infra, metadata),
    mine.list(Infra, metadata),
    mine.list(Infra, { namespace: '' }),
    mine.watch(Infra, metadata, '0', AbortSignal.abort()).next(),
    ...['create', 'update', 'apply'].map((verb) => mine[verb](Infra, his, ME)),
    mine.patch(Infra, metadata, {}, ME),
    mine.delete(Infra, metadata),
  ];
  expect(new Set(await Promise.all(reasons.map(reasonOf)))).toEqual(new Set(['Forbidden']));
  expect(await reasonOf(mine.patch(Infra, key('hers'), { metadata }, ME))).toBe('Invalid');
  expect((await mine.list(Infra, { fields: 'metadata.namespace=bob' })).items).toEqual([]);
  for await (const { object } of mine.watch(Infra, {}, resourceVersion, new AbortController().signal)) {
    expect(object.metadata.name).toBe('hers');
    break;
  }
  expect(await store.get(Infra, metadata)).toEqual(his);
});

describe('by every verb', () => {
  const secrets = (path) => ({ spec: { secrets: [{ contract: 'a', secretsRef: { path } }] } });
  const clusterRef = { name: 'demo' };
  const owner = { apiVersion: 'v1', kind: 'Infra', name: 'a', uid: 'b' };
  const node = { contract: 'a', nodeClaimRef: { name: 'a', uid: 'b' }, nodeJoin: { clusterRef } };
  test.each([
    ['finalizers', Infra, { metadata: { finalizers: ['example.com/for-ever'] } }],
    ['ownerReferences', Infra, { metadata: { ownerReferences: [owner] } }],
    [REPLICA_LABEL, Cluster, { metadata: { labels: { [REPLICA_LABEL]: 'other' } } }],
    ['/cluster', Infra, { metadata: { labels: { 'infra.socialweb.computer/cluster': 'demo' } } }],
    [SESSION_ANNOTATION, ComputeContract, { metadata: { annotations: { [SESSION_ANNOTATION]: 'a' } } }],
    [RESTORE_ANNOTATION, Cluster, { metadata: { annotations: { [RESTORE_ANNOTATION]: '.backup-a' } } }],
    ['up to 256K', Infra, { metadata: { annotations: { note: 'a'.repeat(256 * 1024) } } }],
    ['kept for up to 8d', ComputeContract, { spec: { ttlSecondsAfterFinished: 8 * 86_400 + 1 } }],
    ['accounts/member', Infra, secrets('accounts/member')],
    ['clusters/demo/ca', EphemeralInfra, secrets('clusters/demo/ca')],
    ['contracts/infra-a-a/bundle', Infra, secrets('contracts/infra-a-a/bundle')],
    ['spec.nodes', Infra, { spec: { nodes: [node] } }],
    ['spec.clusterRef', EphemeralInfra, { spec: { clusterRef } }],
    ['spec.preload', Cluster, { spec: { preload: [{ name: 'a', sha256: '0'.repeat(64) }] } }],
    ['machines is 4', Cluster, { spec: { minNodes: 5 } }],
    ['needs 11 more', Cluster, { spec: { maxNodes: 11 } }],
    ['lifetime is 1d', Cluster, { spec: { nodeTtlSeconds: 86_401 } }],
    ['lifetime is 1d', Infra, { spec: { contracts: entries(1, { ttlSeconds: 86_401 }) } }],
    ['machines is 4', Infra, { spec: { contracts: entries(5) } }],
  ])('refused: %s', async (words, kind, change) => {
    const { mine, store } = aMember({ clusters: 2 });
    const stored = await mine.create(kind, draft('old'), ME);
    for (const write of [
      () => mine.create(kind, mergePatch(draft('new'), change), ME),
      () => mine.apply(kind, mergePatch(draft('new'), change), ME),
      () => mine.apply(kind, mergePatch(draft('old'), change), { ...ME, force: true }),
      () => mine.update(kind, mergePatch(stored, change), ME),
      () => mine.patch(kind, key('old'), change, ME),
    ])
      await expect(write()).rejects.toThrow(words);
    expect((await store.list(kind)).items).toEqual([stored]);
  });

  test("Tender's finalizer, fields and status stay", async () => {
    const { mine, store } = aMember();
    const tender = { manager: 'socialweb.computer/requester' };
    const metadata = { ...key('a'), finalizers: [CONTRACT_FINALIZER] };
    const stored = await store.apply(ComputeContract, { metadata }, tender);
    const held = { status: { phase: 'Held' } };
    const status = { ...ME, subresource: 'status' };
    const reasons = [
      mine.patch(ComputeContract, key('a'), { metadata: { finalizers: null } }, ME),
      mine.update(ComputeContract, draft('a'), ME),
      mine.apply(ComputeContract, draft('a'), tender),
      mine.patch(ComputeContract, key('a'), held, status),
      mine.update(ComputeContract, { ...stored, ...held }, status),
      mine.apply(ComputeContract, { metadata, ...held }, status),
    ];
    expect(new Set(await Promise.all(reasons.map(reasonOf)))).toEqual(new Set(['Forbidden']));
    await mine.patch(ComputeContract, key('a'), { ...held, metadata: { managedFields: [{}] } }, ME);
    expect(await store.get(ComputeContract, key('a'))).toEqual(stored);
    expect((await mine.create(ComputeContract, { ...draft('b'), ...held }, ME)).status.phase).toBe('Pending');
  });

  test("a cluster's Infra and contracts are not the member's to change", async () => {
    const { mine, store } = aMember();
    for (const [kind, spec] of [
      [Infra, { clusterRef }],
      [ComputeContract, { nodeJoin: { clusterRef } }],
    ]) {
      const stored = await store.create(kind, draft('a', spec), ME);
      for (const write of [
        () => mine.delete(kind, key('a')),
        () => mine.patch(kind, key('a'), { metadata: { labels: { a: 'b' } } }, ME),
        () => mine.update(kind, stored, ME),
        () => mine.apply(kind, draft('a'), ME),
      ])
        await expect(write()).rejects.toThrow('nodes of the cluster "demo"');
    }
  });
});

test.each([
  ['spec.nodeJoin', ComputeContract, draft('a', { nodeJoin: { clusterRef: { name: 'demo' } } })],
  ['requester/ssh-key', ComputeContract, draft('a', { secretsRef: { path: 'requester/ssh-key' } })],
  ['contracts/a/bundle', ComputeContract, draft('a', { secretsRef: { path: 'contracts/a/bundle' } })],
  ['rentals/b/1', ComputeContract, draft('a', { secretsRef: { path: 'rentals/b/1' } })],
  ['lifetime is 1d', ComputeContract, draft('a', { ttlSeconds: 86_401 })],
  ["an Infra's contracts", ComputeContract, draft('infra-shop-web')],
  ["a cluster's nodes", Infra, draft(`nodes-${'0'.repeat(20)}`)],
])('refused at creation: %s', async (words, kind, object) => {
  const { mine } = aMember();
  for (const verb of ['create', 'apply']) await expect(mine[verb](kind, object, ME)).rejects.toThrow(words);
});

test('one who is shut out can only give things up', async () => {
  const { mine, leaving, names } = aMember();
  for (const kind of [ComputeContract, Cluster]) await mine.create(kind, draft('a'), ME);
  leaving.abort();
  expect(await reasonOf(mine.create(ComputeContract, draft('b'), ME))).toBe('Forbidden');
  expect(await reasonOf(mine.patch(Cluster, key('a'), { spec: { running: true } }, ME))).toBe('Forbidden');
  await mine.patch(ComputeContract, key('a'), { spec: { release: true } }, ME);
  await mine.delete(Cluster, key('a'));
  expect(await names(Cluster)).toEqual([]);
});

test('a cluster gets VMs for nodes, and cannot give them up, also among replicas', async () => {
  const { mine } = aMember({}, (store) => placing(store, 'one'));
  const made = await mine.apply(Cluster, draft('demo'), ME);
  expect(made).toMatchObject({ metadata: { labels: { [REPLICA_LABEL]: 'one' } }, spec: { isolation: 'vm' } });
  expect((await mine.apply(Cluster, draft('demo', { running: true }), ME)).spec.isolation).toBe('vm');
  const none = { spec: { isolation: null } };
  await expect(mine.patch(Cluster, key('demo'), none, ME)).rejects.toThrow('kernel of their own');
  await expect(mine.apply(Cluster, draft('demo', none.spec), ME)).rejects.toThrow('kernel of their own');
});

test("a controller's write in between fails only a write that named a version", async () => {
  let meddlings = 0;
  const { mine, setStatus } = aMember({}, (store) => ({
    ...placing(store, 'one'),
    async patch(...args) {
      if (!args[3].dryRun && meddlings-- > 0) await setStatus(Infra, 'a', { message: `${meddlings}` });
      return store.patch(...args);
    },
  }));
  await mine.create(Infra, draft('a'), ME);
  meddlings = 3;
  const { metadata, spec } = await mine.patch(Infra, key('a'), { spec: { description: 'new' } }, ME);
  expect([spec.description, meddlings]).toEqual(['new', -1]);
  meddlings = 2;
  const pinned = { metadata: { resourceVersion: metadata.resourceVersion }, spec: { description: 'newer' } };
  expect(await reasonOf(mine.patch(Infra, key('a'), pinned, ME))).toBe('Conflict');
});

test("the operator's servers and files stay out of view", async () => {
  const { mine, store, runtime, setStatus } = aMember();
  const refs = { plcRef: { name: 'a' }, pdsRef: { name: 'a' }, accountRef: { path: 'a' } };
  await recordWarning(
    runtime,
    await store.create(Requester, draft('member', refs), ME),
    'Failed',
    '/home/op',
  );
  await recordWarning(runtime, await mine.create(Cluster, draft('demo'), ME), 'Retrying', '/home/op');
  await recordWarning(runtime, await mine.create(Infra, draft('a'), ME), 'Retrying', 'yours');
  await setStatus(Cluster, 'demo', { phase: 'Unavailable', message: '/home/op', next: '/home/op' });
  expect((await mine.list(Event)).items.map(({ message }) => message)).toEqual(['yours']);
  const events = await Promise.all(
    (await store.list(Event)).items.map((each) => mine.get(Event, each.metadata)),
  );
  const patched = await mine.patch(Cluster, key('demo'), { spec: { running: true } }, ME);
  expect(JSON.stringify([events, patched, await mine.list(Cluster)])).not.toContain('/home/op');
});

describe('quotas', () => {
  test.each([
    [{ machines: 3 }, ComputeContract, 'the quota of machines is 3, with 3 in use, and this needs 1 more'],
    [{ cpus: 3 }, ComputeContract, 'the quota of CPUs is 3, with 3 in use'],
    [{ mem: '3G' }, ComputeContract, 'the quota of memory is 3G, with 3G in use, and this needs 1G more'],
    [{ clusters: 3 }, Cluster, 'the quota of clusters is 3'],
    [{ objects: 3 }, Infra, 'the quota of stored objects is 3'],
  ])('%o holds when writes come at once, through two sign-ins', async (given, kind, message) => {
    const { mine, store, confines, names } = aMember(given);
    const stores = [mine, confinedStore(store, confines)];
    const writes = Array.from({ length: 8 }, (_, index) =>
      stores[index % 2][index % 3 ? 'create' : 'apply'](kind, draft(`n${index}`), ME),
    );
    const refusals = (await Promise.allSettled(writes)).flatMap(({ reason }) => reason ?? []);
    expect(await names(kind)).toHaveLength(3);
    const next = expect.stringContaining('operator');
    expect(refusals[4]).toMatchObject({
      reason: 'OverQuota',
      message: expect.stringContaining(message),
      next,
    });
  });

  test('entries count with contracts, until they are released or have ended', async () => {
    const { mine, setStatus } = aMember({ machines: 3 });
    await mine.create(Infra, draft('shop', { contracts: entries(2) }), ME);
    await mine.create(ComputeContract, draft('a', { mem: '2G' }), ME);
    expect(Object.fromEntries((await mine.usage()).map(({ name, used }) => [name, used]))).toEqual({
      machines: 3,
      cpus: 3,
      mem: 4 * 2 ** 30,
      clusters: 0,
      objects: 4,
    });
    const rent = (name) => reasonOf(mine.create(ComputeContract, draft(name), ME));
    expect(await rent('b')).toBe('OverQuota');
    await mine.patch(ComputeContract, key('a'), { spec: { release: true } }, ME);
    expect([await rent('b'), await rent('c')]).toEqual(['allowed', 'OverQuota']);
    await setStatus(Infra, 'shop', { contracts: [{ name: 'e0', phase: 'Failed' }] });
    expect([await rent('c'), await rent('d')]).toEqual(['allowed', 'OverQuota']);
  });

  test('what is over a lowered quota can still shrink', async () => {
    const { mine, limits } = aMember();
    const contracts = entries(4, { state: 'Requested', ttlSeconds: 7200 });
    await mine.apply(Infra, draft('shop', { contracts }), ME);
    Object.assign(limits, { machines: 1, objects: 1, lifetimeSeconds: 60 });
    await mine.apply(Infra, draft('shop', { contracts: contracts.slice(1) }), ME);
    expect(await reasonOf(mine.apply(Infra, draft('shop', { contracts }), ME))).toBe('OverQuota');
  });

  test('an Infra that obeys its record keeps room for what that may add', async () => {
    const { mine } = aMember({ objects: 6 });
    await mine.create(Infra, draft('a', { record: {} }), ME);
    expect(await reasonOf(mine.create(Infra, draft('b', { record: {} }), ME))).toBe('OverQuota');
    await mine.create(Infra, draft('b', { record: { sync: 'Publish' } }), ME);
  });

  test('the oldest finished contract gives way, but not to a dry run', async () => {
    const { mine, setStatus, names } = aMember({ objects: 3 });
    for (const name of ['a', 'b', 'c']) await mine.create(ComputeContract, draft(name), ME);
    await setStatus(ComputeContract, 'a', { phase: 'Released', finishedAt: '2026-01-02T00:00:00Z' });
    await setStatus(ComputeContract, 'b', { phase: 'Failed', finishedAt: '2026-01-01T00:00:00Z' });
    await mine.create(ComputeContract, draft('d'), { ...ME, dryRun: true });
    expect(await names(ComputeContract)).toEqual(['a', 'b', 'c']);
    await mine.create(ComputeContract, draft('d'), ME);
    expect(await names(ComputeContract)).toEqual(['a', 'c', 'd']);
  });
});

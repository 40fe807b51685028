import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { Pod, Secret, TenantNode } from '../../src/clusters/kubernetes.ts';
import { Nodes } from '../../src/clusters/nodes.ts';
import { Cache } from '../../src/control/cache.ts';
import { Controller, WAIT } from '../../src/control/controller.ts';
import { Infras } from '../../src/infra/infras.ts';
import { Cluster } from '../../src/kinds/cluster.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { isFinished, wantsRelease } from '../../src/kinds/contract-phase.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { CONTRACT_FINALIZER } from '../../src/kinds/names.ts';
import { Node, NodeClaim } from '../../src/kinds/node.ts';
import { SqliteStore } from '../../src/store/sqlite-store.ts';
import { LocalVault } from '../../src/vault/local-vault.ts';
import { key, ME, testRuntime } from './runtime.ts';

export const STATUS = { ...ME, subresource: 'status' };
export const eventually = (read) => expect.poll(read, { interval: 2, timeout: 10_000 });

const WORKSPACE = 'shop';
const WRITES = new Set(['create', 'update', 'patch', 'apply', 'delete', 'put', 'ensure', 'remove']);
const OFFER = { did: 'did:plc:bidder', maxCpus: 1, maxMem: '1G', maxDisk: '10G' };

/**
 * The real controllers between a pod and a contract. A second store stands in for the cluster's Kubernetes, and the
 * test plays its scheduler and kubelets. The clock stands still, so whatever happens was woken by an event.
 */
export async function nodeWorld(spec = {}) {
  const runtime = testRuntime();
  const { store, clock, dir } = runtime;
  const tenant = new SqliteStore(join(dir, 'tenant.db'), clock);
  const vault = new LocalVault(join(dir, 'vault'));
  const secrets = vault.workspace(WORKSPACE);
  const market = fakeMarket(runtime);
  const cluster = key('demo', WORKSPACE);
  const all = async (kind) => (await (isTenants(kind) ? tenant : store).list(kind)).items;
  let daemon;

  /** `target`, with each call shown first to `world.intercept`, and refused once this daemon has crashed. */
  const guarded = (life, target, part) =>
    new Proxy(target, {
      get: (_, method) =>
        method === 'watch'
          ? target.watch.bind(target)
          : async (...args) => {
              if (!life.over) await world.intercept({ part, method, isWrite: WRITES.has(method), args });
              if (life.over) throw new Error('the daemon has crashed');
              return target[method](...args);
            },
    });

  const world = {
    ...runtime,
    tenant,
    vault,
    market,
    cluster,
    all,
    key: (object) => key(object, WORKSPACE),
    intercept: (_call) => {},

    async start({ serving = true } = {}) {
      const life = { over: false };
      const own = { ...runtime, store: guarded(life, store, 'store') };
      const contracts = new Cache(own, ComputeContract);
      const nodes = new Nodes({
        runtime: own,
        vault: {
          health: vault.health,
          workspace: (workspace) => guarded(life, vault.workspace(workspace), 'vault'),
        },
        contracts,
        requesterOf: market.requesterOf,
      });
      const parts = [contracts, new Infras(own, contracts), nodes];
      daemon = { life, nodes, parts };
      for (const part of parts) await part.start();
      if (serving) await world.serve();
    },
    async serve() {
      const served = { store: guarded(daemon.life, tenant, 'tenant'), caRef: { path: 'ca' } };
      daemon.parts.push({ stop: await daemon.nodes.attach(await store.get(Cluster, cluster), served) });
    },
    /** No call of this daemon's has any effect from now on. */
    crash() {
      daemon.life.over = true;
      return Promise.all(daemon.parts.map((part) => part.stop()));
    },

    addPod: (pod = 'web') =>
      tenant.create(Pod, { metadata: key(pod), spec: { containers: [{ name: 'main' }] } }, ME),
    async bind(pod, nodeName, status = { phase: 'Running' }) {
      await tenant.patch(Pod, key(pod), { spec: { nodeName } }, ME);
      await tenant.patch(Pod, key(pod), { status }, STATUS);
    },
    /** Registers the node whose claim is Joining, once there is one. Resolves to its name. */
    async join(metadata = {}) {
      const joining = async () => (await all(NodeClaim)).find(({ status }) => status.phase === 'Joining');
      await eventually(joining).toBeDefined();
      const node = key((await joining()).metadata.name, '');
      await tenant.create(TenantNode, { metadata: { ...node, ...metadata } }, ME);
      await tenant.patch(
        TenantNode,
        node,
        { status: { conditions: [{ type: 'Ready', status: 'True' }] } },
        STATUS,
      );
      await eventually(async () => (await store.get(NodeClaim, world.key(node.name))).status.phase).toBe(
        'Running',
      );
      return node.name;
    },
    /** A pod, running on a node of its own. */
    async run(pod = 'web', nodeMetadata = {}) {
      await world.addPod(pod);
      const node = await world.join(nodeMetadata);
      await world.bind(pod, node);
      return node;
    },
    waiting: async () => (await store.get(Cluster, cluster)).status.scaler?.waiting,
    /** All that is left of any node, on either side. */
    async remains() {
      const objects = await Promise.all(
        [Node, NodeClaim, Infra, ComputeContract, TenantNode, Secret].map(all),
      );
      const paths = (await secrets.list()).map(({ path }) => path).filter((path) => path !== 'ca');
      return [...objects.flat().map(({ kind, metadata }) => `${kind}/${metadata.name}`), ...paths];
    },
  };

  await secrets.put({ path: 'ca' }, 'CA');
  const metadata = { ...cluster, finalizers: ['test/control-plane'] };
  await store.create(Cluster, { metadata, spec: { running: true, idleHoldSeconds: 0, ...spec } }, ME);
  await market.controller.start();
  await world.start();
  onTestFinished(async () => {
    await Promise.all([world.crash(), market.controller.stop()]);
    tenant.close();
    vault.close();
  });
  return world;
}

const isTenants = ({ apiVersion }) => apiVersion !== Node.apiVersion;

/** Grants each contract at once, and each release unless `stalled`. */
function fakeMarket(runtime) {
  const market = {
    rentals: 0,
    stalled: false,
    problem: undefined,
    async requesterOf() {
      if (market.problem) throw market.problem;
      return { offers: async () => [OFFER], dial: () => Promise.reject(new Error('no tunnel')) };
    },
    controller: new Controller(runtime, ComputeContract, {
      name: 'requester',
      finalizer: CONTRACT_FINALIZER,
      async reconcile(contract) {
        const set = (status) => runtime.store.patch(ComputeContract, contract.metadata, { status }, STATUS);
        if (isFinished(contract)) return;
        if (wantsRelease(contract)) return market.stalled ? WAIT : void (await set({ phase: 'Released' }));
        if (contract.status.phase !== 'Pending') return;
        const receipt = { uri: `at://${OFFER.did}/receipt/${++market.rentals}`, cid: 'c' };
        const progress = {
          phase: 'network',
          timestamps: {},
          requesterDid: 'did:plc:me',
          rfpUri: 'u',
          receipt,
        };
        await set({ phase: 'Held', secretsFetchedAt: '2026-01-01T00:00:00Z', contract: progress });
      },
    }),
    resume() {
      market.stalled = false;
      for (const { metadata } of market.controller.cache.values()) market.controller.wake(metadata);
    },
  };
  return market;
}

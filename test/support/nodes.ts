import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { Pod, PodDisruptionBudget, Secret, TenantNode } from '../../src/clusters/kubernetes.ts';
import { Nodes } from '../../src/clusters/nodes.ts';
import { budgetsOf } from '../../src/clusters/protection.ts';
import { Cache } from '../../src/control/cache.ts';
import { Controller, WAIT } from '../../src/control/controller.ts';
import { timestamp } from '../../src/host/clock.ts';
import { Infras } from '../../src/infra/infras.ts';
import { Cluster } from '../../src/kinds/cluster.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { isFinished, wantsRelease } from '../../src/kinds/contract-phase.ts';
import { Infra } from '../../src/kinds/infra.ts';
import { CONTRACT_FINALIZER } from '../../src/kinds/names.ts';
import { Node, NodeClaim } from '../../src/kinds/node.ts';
import { SqliteStore } from '../../src/store/sqlite-store.ts';
import { LocalVault } from '../../src/vault/local-vault.ts';
import { key, ME, quiet, testRuntime } from './runtime.ts';

export const STATUS = { ...ME, subresource: 'status' };
export const eventually = (read) => expect.poll(read, { interval: 2, timeout: 10_000 });

const WORKSPACE = 'shop';
const WRITES = new Set(['create', 'update', 'patch', 'apply', 'delete', 'put', 'ensure', 'remove', 'evict']);
export const OFFER = { did: 'did:plc:bidder', maxCpus: 1, maxMem: '1G', maxDisk: '10G', isAlive: true };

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
    /** What every eviction is refused with, as by a webhook. */
    refusal: undefined,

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
      const { evict } = guarded(
        daemon.life,
        { evict: (pod) => world.refusal ?? evictFrom(tenant, pod) },
        'tenant',
      );
      const served = { store: guarded(daemon.life, tenant, 'tenant'), evict, caRef: { path: 'ca' } };
      daemon.parts.push({ stop: await daemon.nodes.attach(await store.get(Cluster, cluster), served) });
    },
    /** No call of this daemon's has any effect from now on. */
    crash() {
      daemon.life.over = true;
      return Promise.all(daemon.parts.map((part) => part.stop()));
    },

    addPod: (pod = 'web', { metadata = {}, spec: more = {} } = {}) =>
      tenant.create(
        Pod,
        { metadata: { ...key(pod), ...metadata }, spec: { containers: [{ name: 'main' }], ...more } },
        ME,
      ),
    async bind(pod, nodeName, status = { phase: 'Running' }) {
      await tenant.patch(Pod, key(pod), { spec: { nodeName } }, ME);
      await tenant.patch(Pod, key(pod), { status }, STATUS);
    },
    /** Registers the node whose claim is Joining, once there is one. Resolves to its name. */
    async join(metadata = {}, reported = {}) {
      const joining = async () => (await all(NodeClaim)).find(({ status }) => status.phase === 'Joining');
      await eventually(joining).toBeDefined();
      const node = key((await joining()).metadata.name, '');
      await tenant.create(TenantNode, { metadata: { ...node, ...metadata } }, ME);
      await tenant.patch(
        TenantNode,
        node,
        { status: { conditions: [{ type: 'Ready', status: 'True' }], ...reported } },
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
    record: (node) => store.get(Node, world.key(node)),
    /** As Kubernetes would say of a node whose kubelet it does not hear. */
    setReady(node, status) {
      const conditions = [{ type: 'Ready', status, lastTransitionTime: timestamp(clock.now()) }];
      return tenant.patch(TenantNode, key(node, ''), { status: { conditions } }, STATUS);
    },
    /** Moves the clock in steps, so that each timer's work is done before the next is due. */
    async pass(ms, step = 30_000) {
      for (let left = ms; left > 0; left -= step) {
        await quiet();
        await clock.advance(Math.min(left, step));
      }
      await quiet();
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

/** The Eviction API, with budgets whose status the test writes. */
async function evictFrom(tenant, pod) {
  const [budget] = budgetsOf(pod, (await tenant.list(PodDisruptionBudget)).items);
  if (budget && !budget.status?.disruptionsAllowed)
    return "Cannot evict pod as it would violate the pod's disruption budget.";
  await tenant.delete(Pod, pod.metadata, { uid: pod.metadata.uid });
}

const AWAY = {
  phase: 'Releasing',
  reason: 'BidderUnreachable',
  message: 'the bidder is away',
  next: 'Wait.',
};

/** Grants each contract at once, from the first bidder that it may have, and each release unless `stalled`. */
function fakeMarket(runtime) {
  const set = ({ metadata }, status) => runtime.store.patch(ComputeContract, metadata, { status }, STATUS);
  const market = {
    rentals: 0,
    offers: [OFFER],
    /** True, or the name of the one node whose release is not confirmed. */
    stalled: false,
    /** Where a new contract waits: 'bidding', 'accepted' or 'booting'. */
    stopAt: undefined,
    /** How long a contract lasts, in ms. The test ends it. */
    lifetime: undefined,
    problem: undefined,
    async requesterOf() {
      if (market.problem) throw market.problem;
      return { offers: async () => market.offers, dial: () => Promise.reject(new Error('no tunnel')) };
    },
    controller: new Controller(runtime, ComputeContract, {
      name: 'requester',
      finalizer: CONTRACT_FINALIZER,
      async reconcile(contract) {
        const { spec, status } = contract;
        if (isFinished(contract)) return;
        if (wantsRelease(contract)) {
          const isStalled = market.stalled === true || market.stalled === spec.vmName;
          await set(contract, isStalled ? AWAY : { phase: 'Released' });
          return isStalled ? WAIT : undefined;
        }
        if (status.phase !== 'Pending' && status.phase !== 'Requesting') return;
        if (market.stopAt === 'bidding') return void (await set(contract, { phase: 'Requesting' }));
        const { did } = market.offers.find((each) => !spec.denyBidderDids?.includes(each.did)) ?? OFFER;
        const ref = status.contract?.accept ?? { uri: `at://${did}/receipt/${++market.rentals}`, cid: 'c' };
        const progress = {
          timestamps: {},
          requesterDid: 'did:plc:me',
          rfpUri: 'u',
          winner: { did },
          accept: ref,
        };
        const steps = {
          accepted: { phase: 'Requesting', contract: { ...progress, phase: 'accepted' } },
          booting: { phase: 'Requesting', contract: { ...progress, phase: 'receipt', receipt: ref } },
          held: {
            phase: 'Held',
            secretsFetchedAt: '2026-01-01T00:00:00Z',
            expiresAt: market.lifetime && timestamp(runtime.clock.now() + market.lifetime),
            contract: { ...progress, phase: 'network', receipt: ref },
          },
        };
        await set(contract, steps[market.stopAt ?? 'held']);
      },
    }),
    resume() {
      market.stalled = false;
      market.stopAt = undefined;
      for (const { metadata } of market.controller.cache.values()) market.controller.wake(metadata);
    },
    /** The bidder signs that the node's machine has ended by itself. */
    lose(node) {
      const contract = market.controller.cache.values().find(({ spec }) => spec.vmName === node);
      const termination = {
        reason: 'vmm_exited',
        observedAt: 'noon',
        event: { uri: 'at://did:plc:b/e/1', cid: 'c' },
      };
      return set(contract, {
        phase: 'Released',
        reason: 'GuestLost',
        message: 'the guest ended',
        contract: { termination },
      });
    },
  };
  return market;
}

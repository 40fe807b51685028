import { Nodes } from '../../src/clusters/nodes.ts';
import { ControlPlanes } from '../../src/clusters/plane/control-planes.ts';
import { healthOf } from '../../src/clusters/plane/health.ts';
import { caRefOf } from '../../src/clusters/plane/identity.ts';
import { SECOND } from '../../src/host/clock.ts';
import { TenderError } from '../../src/host/errors.ts';
import { Cluster } from '../../src/kinds/cluster.ts';
import { Node } from '../../src/kinds/node.ts';
import { NODE_IDENTITY_FILE } from '../../src/machines/node-protocol.ts';
import { BY_USER, keyOf } from '../market/parties.ts';
import { storeOf } from '../world/store.ts';
import { Kubelet } from './kubelet.ts';
import { Kubernetes } from './kubernetes.ts';

export const NAME = 'demo';

/** A ready control plane is looked at every second, which would be most of a run's steps. */
const PLANE_CHECK = 30 * SECOND;

/** One cluster at a time, on a market's requester: the real controllers in its every process, and models of the rest. */
export class Clusters {
  /** By the cluster's uid, until its data is removed. */
  tenants = new Map();
  /** Each gets the `Kubernetes` of a new cluster. */
  onTenant = [];
  /** The nodes that a user has given up, with whatever runs on them. */
  givenUp = new Set();
  /** The nodes whose claim a user has taken the finalizer off. */
  forced = new Set();

  constructor(market) {
    this.market = market;
    this.world = market.world;
    this.disk = market.requester.disk;
    market.requester.programs.push((process) => this.#startControllers(process));
    for (const { hypervisor } of market.bidders)
      hypervisor.userData.push((guest) => this.#startKubelet(guest));
  }

  get cluster() {
    return this.disk.get(Cluster, NAME);
  }

  get kubernetes() {
    return this.tenants.get(this.cluster?.metadata.uid);
  }

  async create(spec) {
    const draft = { metadata: keyOf(NAME), spec: { running: true, ...spec } };
    const { metadata } = await this.disk.store.create(Cluster, draft, BY_USER);
    this.tenants.set(metadata.uid, new Kubernetes(this.world));
    for (const names of [this.givenUp, this.forced]) names.clear();
    for (const listener of this.onTenant) listener(this.kubernetes);
  }

  giveUpAll() {
    for (const { metadata } of this.disk.all(Node)) this.givenUp.add(metadata.name);
  }

  async #startControllers(process) {
    const { runtime, vault, contracts, requester } = process;
    const requesterOf = async () => ({
      offers: requester.offers,
      dial: (contract) => process.read(() => this.#dial(process, contract)),
    });
    const nodes = new Nodes({ runtime, vault, contracts, requesterOf, imagesDir: '' });
    const clock = {
      ...runtime.clock,
      after: (ms, call) => process.after(ms === SECOND ? PLANE_CHECK : ms, call),
    };
    const host = this.#planesOf(process);
    const planes = new ControlPlanes({ runtime: { ...runtime, clock }, vault, host, nodes });
    await nodes.start();
    await planes.start();
  }

  /** The `PlaneHost` of one process. */
  #planesOf(process) {
    const setRunning = (uid, isRunning) => {
      const kubernetes = this.tenants.get(uid);
      if (!kubernetes || kubernetes.isRunning === isRunning) return;
      this.world.note('tenant', isRunning ? 'starts' : 'stops');
      Object.assign(kubernetes, { isRunning, hasData: true });
      kubernetes.wake();
    };
    return {
      room: Infinity,
      uids: () => [...this.tenants.keys()],
      folderOf: (uid) => ({
        running: () => Number(this.tenants.get(uid)?.isRunning ?? false),
        halt: () => process.effect('halt of a control plane', () => setRunning(uid, false)),
        remove: () => this.tenants.delete(uid),
      }),
      open: async (cluster, { secrets, nodes }) => {
        const { uid, name } = cluster.metadata;
        const caRef = caRefOf(name);
        await secrets.ensure(caRef, () => uid);
        const kubernetes = this.tenants.get(uid);
        const store = storeOf(process, { store: kubernetes.api });
        const evict = (pod) =>
          process.effect(`eviction of ${pod.metadata.name}`, () => kubernetes.evict(pod));
        let detach;
        return {
          cluster,
          url: 'https://tenant.sim',
          renewalDue: Infinity,
          async advance() {
            if (!kubernetes.isRunning)
              await process.effect('start of a control plane', () => setRunning(uid, true));
            detach ??= await nodes.attach(cluster, { store, caRef, evict });
            return healthOf({});
          },
          async close() {
            await detach?.();
            detach = undefined;
          },
        };
      },
    };
  }

  #startKubelet(guest) {
    const file = guest.files?.find(({ path }) => path === NODE_IDENTITY_FILE);
    if (!file) return;
    const { world } = this;
    const identity = JSON.parse(file.value);
    const kubernetes = this.tenants.get(identity.ca);
    const slowest = world.strikes('slow kubelet') ? 600 * SECOND : 10 * SECOND;
    const startsAt = world.strikes('broken kubelet')
      ? Infinity
      : world.now + world.random.span(slowest / 20, slowest);
    kubernetes?.kubelets.push(new Kubelet(kubernetes, guest, identity, startsAt));
  }

  /** In place of the tunnel: a link to the guest, for as long as both daemons live and can reach each other. */
  #dial(process, { spec, status }) {
    const bidder = this.market.bidders.find(({ did }) => did === status.contract?.winner?.did);
    const theirs = bidder?.process;
    const works = () =>
      process.isAlive && theirs?.isAlive && !this.world.network.isCut(process.host.name, bidder.name);
    const kubelet = this.kubernetes?.kubelets.find(
      ({ guest }) => guest.spec.hostname === spec.vmName && !guest.ended,
    );
    if (status.phase === 'Held' && theirs?.isReady && works() && kubelet) return kubelet.link(works);
    throw new TenderError('Unreachable', 'the guest cannot be reached');
  }
}

import { DaemonSet, isFinished, isReady, Pod, TenantNode } from '../../src/clusters/kubernetes.ts';
import { SECOND, timestamp } from '../../src/host/clock.ts';
import { builtInKind } from '../../src/kinds/built-in.ts';
import { Disk } from '../world/store.ts';

/** What users run. A node of one CPU holds two of `web` or one of `large`, and no bidder has room for `giant`. */
const APPS = {
  web: { millicores: 400, owner: builtInKind('apps/v1', 'ReplicaSet') },
  large: { millicores: 900, owner: builtInKind('apps/v1', 'ReplicaSet') },
  giant: { millicores: 512_000, owner: builtInKind('apps/v1', 'ReplicaSet') },
  job: { millicores: 400, owner: builtInKind('batch/v1', 'Job') },
  agent: { millicores: 10, owner: DaemonSet },
};

const HEARTBEAT = 10 * SECOND;
/** How long a kubelet may be silent before its node is not Ready. */
const NODE_GRACE = 40 * SECOND;
/** Under the two seconds for which a drain waits for pods that were placed before its cordon. */
const LONGEST_BINDING = 1500;
/** Stands in for a bound pod's grace period: its kubelet takes it off. */
const RUNNING = 'kubelet/running';

const WRITE = { manager: 'kubernetes' };
const STATUS = { ...WRITE, subresource: 'status' };

export const appOf = ({ metadata }) => metadata.labels.app;

/** A model of one cluster's API server, scheduler and controllers. Like the real ones, it outlives the daemon. */
export class Kubernetes {
  isRunning = false;
  /** Whether it has ever been started. */
  hasData = false;
  /** How many pods of each app are wanted. `agent` is a DaemonSet, and wanted or not. */
  replicas = {};
  kubelets = [];
  /** As under a budget that allows nothing. */
  refusesEvictions = false;
  #serial = 0;
  /** By pod: the node that the scheduler has chosen and not yet written. */
  #binding = new Map();
  /** By pod and step: when a kubelet will have done it. */
  #due = new Map();
  #next;

  constructor(world) {
    this.world = world;
    this.disk = new Disk({ now: () => world.now, note: (what) => world.note('tenant', what) });
    this.disk.listeners.push(() => this.wake());
    /** The store as clients see it. */
    this.api = Object.fromEntries(
      ['get', 'list', 'watch', 'create', 'update', 'patch', 'apply'].map((verb) => [
        verb,
        (...args) => this.disk.store[verb](...args),
      ]),
    );
    this.api.delete = async (kind, key, options) => {
      const left = await this.disk.store.delete(kind, key, options);
      if (kind === Pod && options?.gracePeriodSeconds === 0) await this.#letGo(key);
      return left;
    };
  }

  get pods() {
    return this.disk.all(Pod);
  }

  podsOn(node) {
    return this.pods.filter(({ spec }) => spec.nodeName === node);
  }

  scale(app, count) {
    this.world.note('user', `scales ${app} to ${count}`);
    this.replicas[app] = count;
    this.wake();
  }

  async evict({ metadata }) {
    if (this.refusesEvictions) return "Cannot evict pod as it would violate the pod's disruption budget.";
    this.world.count('pod evicted');
    await this.disk.store.delete(Pod, metadata);
  }

  /** Has everything looked at again within `ms`. */
  wake(ms = this.world.random.int(5, 300)) {
    const at = this.world.now + ms;
    if (this.#next?.at <= at) return;
    this.#next?.cancel();
    this.#next = { at, cancel: this.world.scheduler.after(ms, () => void this.#pass()) };
  }

  /** It takes no time, so nothing comes between its reads and its writes. */
  async #pass() {
    this.#next = undefined;
    this.kubelets = this.kubelets.filter((kubelet) => !kubelet.guest.ended || this.#nodeOf(kubelet));
    if (this.kubelets.length > 0) this.wake(HEARTBEAT);
    const linked = this.kubelets.filter(({ isLinked }) => isLinked);
    if (!this.isRunning) return;
    for (const kubelet of linked) {
      kubelet.heardAt = this.world.now;
      await kubelet.join(this.world.now);
      if (this.#nodeOf(kubelet)) for (const pod of this.podsOn(kubelet.identity.name)) await this.#run(pod);
    }
    for (const kubelet of this.kubelets) await this.#judge(kubelet);
    await this.#replicate();
    for (const pod of this.pods) await this.#schedule(pod);
  }

  #nodeOf({ isRegistered, identity }) {
    return isRegistered ? this.disk.get(TenantNode, identity.name, '') : undefined;
  }

  async #judge(kubelet) {
    const { now } = this.world;
    const node = this.#nodeOf(kubelet);
    if (!node || (!kubelet.isLinked && now - kubelet.heardAt < NODE_GRACE)) return;
    const status = kubelet.isLinked ? (kubelet.isSick ? 'False' : 'True') : 'Unknown';
    if (status === node.status.conditions[0].status) return;
    this.world.note('tenant', `${node.metadata.name} has Ready=${status}`);
    const conditions = [{ type: 'Ready', status, lastTransitionTime: timestamp(now) }];
    await this.disk.store.patch(TenantNode, node.metadata, { status: { conditions } }, STATUS);
  }

  /** What a kubelet does for one of its pods. */
  async #run(pod) {
    const { metadata, status } = pod;
    const enter = (phase) => this.disk.store.patch(Pod, metadata, { status: { phase } }, STATUS);
    if (metadata.deletionTimestamp) {
      if (this.#hasTaken(pod, 'end', 50, 20 * SECOND)) await this.#letGo(metadata);
    } else if (status.phase === 'Pending') {
      if (!this.#hasTaken(pod, 'start', 50, 5 * SECOND)) return;
      this.world.count('pod ran');
      await enter('Running');
    } else if (
      appOf(pod) === 'job' &&
      !isFinished(pod) &&
      this.#hasTaken(pod, 'work', SECOND, 200 * SECOND)
    ) {
      this.replicas.job = Math.max(0, this.replicas.job - 1);
      await enter('Succeeded');
    }
  }

  #hasTaken({ metadata }, step, least, most) {
    const { now, random } = this.world;
    const key = `${metadata.name} ${step}`;
    if (!this.#due.has(key)) this.#due.set(key, now + random.span(least, most));
    if (now >= this.#due.get(key)) return true;
    this.wake(this.#due.get(key) - now);
    return false;
  }

  async #letGo(key) {
    if (this.disk.get(Pod, key.name))
      await this.disk.store.patch(Pod, key, { metadata: { finalizers: null } }, WRITE);
  }

  async #replicate() {
    for (const [app, count] of Object.entries(this.replicas)) {
      const own = this.pods.filter((pod) => appOf(pod) === app && !isFinished(pod));
      const living = own.filter(({ metadata }) => !metadata.deletionTimestamp);
      const isDaemon = app === 'agent';
      for (const { metadata } of isDaemon && count > 0 ? [] : living.slice(count))
        await this.disk.store.delete(Pod, metadata);
      if (!isDaemon) for (let have = living.length; have < count; have++) await this.#addPod(app);
      else if (count > 0) await this.#ownerOf(app);
      // A DaemonSet ignores a cordon, but not a taint.
      for (const node of isDaemon && count > 0 ? this.disk.all(TenantNode) : []) {
        const { name } = node.metadata;
        if (isReady(node) && !isTainted(node) && !own.some(({ spec }) => spec.nodeName === name))
          await this.#addPod(app, name);
      }
    }
  }

  async #ownerOf(app) {
    const { owner } = APPS[app];
    const draft = {
      metadata: { namespace: 'default', name: app },
      spec: { template: { spec: specOf(app) } },
    };
    return this.disk.get(owner, app) ?? this.disk.store.create(owner, draft, WRITE);
  }

  async #addPod(app, nodeName) {
    const { apiVersion, kind, metadata: owner } = await this.#ownerOf(app);
    const metadata = {
      namespace: 'default',
      name: `${app}-${++this.#serial}`,
      labels: { app },
      ownerReferences: [{ apiVersion, kind, name: app, uid: owner.uid, controller: true }],
      finalizers: nodeName && [RUNNING],
    };
    await this.disk.store.create(Pod, { metadata, spec: { ...specOf(app), nodeName } }, WRITE);
    await this.disk.store.patch(Pod, metadata, { status: { phase: 'Pending' } }, STATUS);
  }

  async #schedule(pod) {
    const { metadata, spec, status } = pod;
    const { store } = this.disk;
    if (spec.nodeName) {
      // The pod garbage collector, which waits a while for the node.
      if (
        !this.disk.get(TenantNode, spec.nodeName, '') &&
        this.#hasTaken(pod, 'collect', NODE_GRACE, NODE_GRACE)
      )
        await this.api.delete(Pod, metadata, { gracePeriodSeconds: 0 });
      return;
    }
    const nodeName = this.#binding.get(metadata.name) ?? this.#choose(pod);
    if (nodeName) {
      this.#binding.set(metadata.name, nodeName);
      if (!this.#hasTaken(pod, 'bind', 5, LONGEST_BINDING)) return;
      await store.patch(Pod, metadata, { metadata: { finalizers: [RUNNING] }, spec: { nodeName } }, WRITE);
      await store.patch(Pod, metadata, { status: { conditions: null } }, STATUS);
    } else if (!status.conditions) {
      const refusal = {
        type: 'PodScheduled',
        status: 'False',
        lastTransitionTime: timestamp(this.world.now),
      };
      await store.patch(Pod, metadata, { status: { conditions: [refusal] } }, STATUS);
    }
  }

  #choose(pod) {
    const hasRoom = ({ metadata: { name }, status }) =>
      this.pods
        .filter(
          (each) => each === pod || (this.#binding.get(each.metadata.name) ?? each.spec.nodeName) === name,
        )
        .reduce((sum, each) => sum + (isFinished(each) ? 0 : APPS[appOf(each)].millicores), 0) <=
      parseInt(status.allocatable.cpu);
    const open = this.disk
      .all(TenantNode)
      .filter((node) => isReady(node) && !node.spec?.unschedulable && !isTainted(node) && hasRoom(node));
    return open.length > 0 ? this.world.random.pick(open).metadata.name : undefined;
  }
}

const isTainted = ({ spec }) => spec?.taints?.length > 0;

function specOf(app) {
  return { containers: [{ name: 'main', resources: { requests: { cpu: `${APPS[app].millicores}m` } } }] };
}

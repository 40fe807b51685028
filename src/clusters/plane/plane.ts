import { once } from 'node:events';
import { connect } from 'node:net';
import { join } from 'node:path';
import { type Clock, SECOND } from '../../host/clock.ts';
import { hasReason } from '../../host/errors.ts';
import { CONTROL_PLANE_PROGRAMS } from '../../host/install/ensure.ts';
import { builtInKind } from '../../kinds/built-in.ts';
import type { Cluster } from '../../kinds/cluster.ts';
import { MEMBER_WORKSPACE_PATTERN } from '../../kinds/names.ts';
import { dialPublic } from '../../net/guard.ts';
import type { KubernetesStore } from '../../store/kubernetes-store.ts';
import type { Secrets } from '../../vault/vault.ts';
import { requestEviction } from '../drain/eviction.ts';
import type { NodeSide } from '../tenant.ts';
import { bind, openAsAdministrator } from './access.ts';
import { argumentsOf, EGRESS_SOCKET, KUBELET_CLIENT, type PlaneProgram, runFiles } from './configuration.ts';
import { serveEgress } from './egress.ts';
import { dialFenced } from './fence.ts';
import type { PlaneFolder } from './folder.ts';
import { type Health, healthOf } from './health.ts';
import { caRefOf, identityOf } from './identity.ts';
import { installNodeServices } from './node-services.ts';
import { keptPorts, LOOPBACK, type Ports, urlAt } from './ports.ts';
import { Programs } from './programs.ts';
import { forgetForerunner, takeSnapshot } from './restored.ts';
import { awaitsSnapshot, loadSnapshot } from './snapshot.ts';

const CHECK_TIMEOUT = 5 * SECOND;

/** How calls fail while an API server is starting, or has lost etcd. */
const NOT_READY = ['Unreachable', 'Unavailable', 'InternalError', 'Timeout'];

export const ServiceAccount = builtInKind('v1', 'ServiceAccount');

/** The administrator of such a cluster has no rights on this host. */
const isMembers = ({ metadata }: Cluster) => MEMBER_WORKSPACE_PATTERN.test(metadata.namespace);

export interface Surroundings {
  clock: Clock;
  secrets: Secrets;
  nodes: NodeSide;
  folder: PlaneFolder;
}

interface Opened {
  ports: Ports;
  store: KubernetesStore;
  closeEgress(): Promise<void>;
}

/** This daemon's hold on one control plane that is meant to run. Closing it leaves the processes running. */
export class Plane {
  readonly cluster: Cluster;
  readonly url: string;
  /** When it has to be started afresh, with new certificates. */
  readonly renewalDue: number;
  readonly #parts: Surroundings & Opened;
  readonly #programs: Programs;
  /** The programs that have exited since it was last ready. */
  readonly #exited = new Set<PlaneProgram>();
  #detach: (() => Promise<void>) | undefined;
  #wasReady = false;
  #waitingSince: number | undefined;

  static async open(cluster: Cluster, surroundings: Surroundings): Promise<Plane> {
    const { clock, secrets, nodes, folder } = surroundings;
    const now = clock.now();
    takeSnapshot(cluster, folder.dir);
    folder.create();
    const [identity, ports] = await Promise.all([
      identityOf(secrets, cluster.metadata.name, now),
      keptPorts(join(folder.dir, 'ports.json'), cluster.status.URL),
    ]);
    // Programs that are adopted go on reading the files that they were started with.
    if (folder.running() === 0) folder.writeRunFiles(await runFiles(identity, ports, now));
    const store = await openAsAdministrator(urlAt(ports.api), identity.ca, now);
    const dialOut = isMembers(cluster) ? dialFenced : dialPublic;
    const closeEgress = await serveEgress(
      join(folder.dir, EGRESS_SOCKET),
      (host, port) => nodes.dial(cluster, host, port) ?? dialOut(host, port),
    );
    return new Plane(cluster, { ...surroundings, ports, store, closeEgress });
  }

  private constructor(cluster: Cluster, parts: Surroundings & Opened) {
    this.cluster = cluster;
    this.url = urlAt(parts.ports.api);
    this.renewalDue = parts.folder.renewalDue();
    this.#parts = parts;
    this.#programs = new Programs(parts.clock);
  }

  /** Takes the next steps towards serving, and says how it stands. */
  async advance(): Promise<Health> {
    const { clock, folder } = this.#parts;
    const waitingFor = await this.#step();
    if (waitingFor) {
      this.#waitingSince ??= clock.now();
    } else {
      this.#waitingSince = undefined;
      this.#wasReady = true;
      this.#exited.clear();
    }
    const [exit] = [...this.#exited]
      .flatMap((name) => folder.processes[name].exit ?? [])
      .toSorted((a, b) => b.count - a.count);
    const waitedMs = clock.now() - (this.#waitingSince ?? clock.now());
    const health = healthOf({ waitingFor, waitedMs, wasReady: this.#wasReady, exit });
    if (health.phase !== 'Unavailable' || health.next) return health;
    return { ...health, next: `The programs' logs are in ${folder.dir}.` };
  }

  async close(): Promise<void> {
    this.#programs.abandon();
    await this.#detach?.();
    this.#detach = undefined;
    this.#parts.store.close();
    await this.#parts.closeEgress();
  }

  /** Resolves to what it is waiting for, if anything. */
  async #step(): Promise<string | undefined> {
    const { clock, folder, store } = this.#parts;
    const down = CONTROL_PLANE_PROGRAMS.filter((name) => !folder.processes[name].isRunning());
    for (const name of down) if (folder.processes[name].noteExit(clock.now())) this.#exited.add(name);
    for (const each of Object.values(folder.processes)) each.trimLog();

    const servers = down.filter((name) => name === 'etcd' || name === 'kube-apiserver');
    if (servers.length > 0) return this.#start(servers);
    try {
      await store.checkReady(AbortSignal.timeout(CHECK_TIMEOUT));
      await forgetForerunner(store, folder.dir);
      // Started sooner, the others would only take the processor from the API server, and then sleep.
      if (down.length > 0) return await this.#start(down);
      this.#detach ??= await this.#attach();
      if (this.#wasReady || (await store.get(ServiceAccount, { namespace: 'default', name: 'default' })))
        return;
      return 'waiting for kube-controller-manager to create the default ServiceAccount';
    } catch (error) {
      if (!hasReason(error, ...NOT_READY)) throw error;
      return 'waiting for kube-apiserver and etcd to be ready';
    }
  }

  async #start(names: PlaneProgram[]): Promise<string> {
    const { clock, folder, ports } = this.#parts;
    for (const name of [...(awaitsSnapshot(folder.dir) ? (['etcdctl'] as const) : []), ...names]) {
      const path = await this.#programs.find(name);
      if (!path) {
        // An install may take as long as it needs.
        this.#waitingSince = undefined;
        return this.#programs.progress;
      }
      if (name === 'etcdctl') await loadSnapshot(folder.dir, path, ports);
      else {
        const flags = argumentsOf(name, ports, isMembers(this.cluster));
        await folder.processes[name].startIfDue([path, ...flags], clock.now());
      }
    }
    return `starting ${names.join(' and ')}`;
  }

  async #attach(): Promise<() => Promise<void>> {
    const { store, nodes, ports } = this.#parts;
    await Promise.all([
      bind(store, { name: 'tender:bootstrappers' }, 'system:node-bootstrapper', {
        kind: 'Group',
        name: 'system:bootstrappers',
      }),
      bind(store, { name: KUBELET_CLIENT }, 'system:kubelet-api-admin', {
        kind: 'User',
        name: KUBELET_CLIENT,
      }),
      installNodeServices(store),
    ]);
    return nodes.attach(this.cluster, {
      store,
      caRef: caRefOf(this.cluster.metadata.name),
      evict: (pod, gracePeriodSeconds) => requestEviction(store.client, pod, gracePeriodSeconds),
      async dial() {
        const socket = connect({ host: LOOPBACK, port: ports.api, allowHalfOpen: true, noDelay: true });
        await once(socket, 'connect');
        return socket;
      },
    });
  }
}

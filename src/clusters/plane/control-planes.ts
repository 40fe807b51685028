import { conditionsFor, shorten } from '../../control/conditions.ts';
import { Controller, type Result, WAIT } from '../../control/controller.ts';
import { isOurs, type Runtime } from '../../control/runtime.ts';
import { SECOND } from '../../host/clock.ts';
import { messageOf, Outage, TenderError } from '../../host/errors.ts';
import { reasonOf } from '../../kinds/cluster-phase.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { type Key, keyText } from '../../kinds/kind.ts';
import { GROUP } from '../../kinds/names.ts';
import { ClusterLink } from '../../kinds/node.ts';
import type { Vault } from '../../vault/vault.ts';
import { linkKey } from '../names.ts';
import type { NodeSide } from '../tenant.ts';
import { type Health, STARTING, STOPPED } from './health.ts';
import { vaultPathOf } from './identity.ts';
import type { OpenPlane, PlaneHost } from './plane-host.ts';

/** Neither the exit of an adopted process nor the readiness of an API server is an event, so we look. */
const LOOK_AGAIN = { Initializing: 40, Unavailable: SECOND / 4, Ready: SECOND, Draining: SECOND };

export interface ControlPlanesOptions {
  runtime: Runtime;
  vault: Vault;
  host: PlaneHost;
  nodes: NodeSide;
}

/** Runs a control plane for each Cluster. The processes outlive `stop`, and the next `start` adopts them. */
export class ControlPlanes {
  readonly controller: Controller<Cluster>;
  readonly #options: ControlPlanesOptions;
  readonly #planes = new Map<string, OpenPlane>();
  /** The uids of those that take up room while they have neither a plane nor a process. */
  readonly #opening = new Set<string>();
  readonly #withReason: (reason: string) => Cluster[];

  constructor(options: ControlPlanesOptions) {
    this.#options = options;
    this.controller = new Controller(options.runtime, Cluster, {
      name: 'control-plane',
      finalizer: `cluster.${GROUP}/control-plane`,
      workers: 8,
      reconcile: (cluster) => this.#reconcile(cluster),
      removed: (key) => this.#abandon(key),
      standBy: ({ metadata }) => this.#abandon(metadata),
    });
    this.#withReason = this.controller.cache.index(reasonOf);
    options.nodes.onChange((key) => this.controller.wake(key));
  }

  async start(): Promise<void> {
    const { items } = await this.#options.runtime.store.list(Cluster);
    await this.#haltStrays(items);
    // After a reboot, no client may read that a cluster is ready before its first pass.
    for (const cluster of items.filter((each) => isOurs(this.#options.runtime, each))) {
      if (cluster.status.phase === 'Ready' && this.#folderOf(cluster.metadata.uid).running() === 0)
        await this.#report(cluster, STARTING);
    }
    await this.controller.start();
  }

  async stop(): Promise<void> {
    await this.controller.stop();
    await Promise.all([...this.#planes.values()].map(({ cluster }) => this.#close(cluster.metadata)));
  }

  async #reconcile(cluster: Cluster): Promise<Result> {
    const { metadata, spec } = cluster;
    if (this.#planes.get(keyText(metadata))?.cluster.metadata.uid !== metadata.uid)
      await this.#abandon(metadata);
    if (metadata.deletionTimestamp) return this.#remove(cluster);
    if (spec.running) return this.#serve(cluster);
    await this.#halt(cluster);
    await this.#report(cluster, STOPPED);
  }

  async #serve(cluster: Cluster): Promise<Result> {
    const health = await this.#advance(cluster).catch(async (error: unknown) => {
      const { reason, next } = error instanceof TenderError ? error : { reason: 'Failed', next: undefined };
      const phase = error instanceof Outage ? 'Initializing' : 'Unavailable';
      await this.#report(cluster, { phase, reason, message: messageOf(error), next });
      throw error;
    });
    await this.#report(cluster, health);
    return { after: LOOK_AGAIN[health.phase] };
  }

  async #advance(cluster: Cluster): Promise<Health> {
    const plane = this.#planes.get(keyText(cluster.metadata)) ?? (await this.#open(cluster));
    if (this.#options.runtime.clock.now() < plane.renewalDue) return plane.advance();
    await this.#open(cluster);
    return { ...STARTING, message: 'starting again, with new certificates' };
  }

  /** One that is open already is halted first, and keeps its room. */
  async #open(cluster: Cluster): Promise<OpenPlane> {
    const { runtime, vault, host, nodes } = this.#options;
    const { metadata } = cluster;
    this.#expectRoom(metadata.uid);
    this.#opening.add(metadata.uid);
    try {
      if (this.#planes.has(keyText(metadata))) await this.#halt(cluster);
      const secrets = vault.workspace(metadata.namespace);
      const plane = await host.open(cluster, { clock: runtime.clock, secrets, nodes });
      this.#planes.set(keyText(metadata), plane);
      return plane;
    } finally {
      this.#opening.delete(metadata.uid);
    }
  }

  #expectRoom(uid: string): void {
    const { host } = this.#options;
    const taken = new Set([
      ...this.#opening,
      ...[...this.#planes.values()].map(({ cluster }) => cluster.metadata.uid),
      ...host.uids().filter((each) => this.#folderOf(each).running() > 0),
    ]);
    if (taken.has(uid) || taken.size < host.room) return;
    throw new TenderError(
      'HostFull',
      `the host's memory has room for no more running clusters than ${host.room}`,
      {
        next: 'It starts once another is stopped or deleted. See: tender cluster list',
      },
    );
  }

  async #remove(cluster: Cluster): Promise<Result> {
    const { namespace, name, uid } = cluster.metadata;
    const remains = this.#options.nodes.remainsOf(cluster);
    const message = remains ? `waiting for the release of ${remains}` : 'removing the control plane';
    await this.#report(cluster, { phase: 'Draining', reason: 'Draining', message });
    if (remains) return WAIT;
    await this.#halt(cluster);
    // Left to garbage collection, it would on Kubernetes outlast the cluster for a moment.
    await this.#options.runtime.store.delete(ClusterLink, linkKey(cluster.metadata));
    this.#folderOf(uid).remove();
    await this.#options.vault.workspace(namespace).removeAll(vaultPathOf(name));
  }

  async #halt({ metadata }: Cluster): Promise<void> {
    await this.#close(metadata);
    await this.#folderOf(metadata.uid).halt();
    for (const waiting of this.#withReason('HostFull')) this.controller.wake(waiting.metadata);
  }

  /** For a cluster that went without our finalizer, or to another replica. Nobody asked us to destroy its data. */
  async #abandon(key: Key): Promise<void> {
    const plane = this.#planes.get(keyText(key));
    if (plane) await this.#halt(plane.cluster);
  }

  async #haltStrays(clusters: Cluster[]): Promise<void> {
    const known = new Set(clusters.map(({ metadata }) => metadata.uid));
    for (const uid of this.#options.host.uids()) if (!known.has(uid)) await this.#folderOf(uid).halt();
  }

  async #close(key: Key): Promise<void> {
    await this.#planes.get(keyText(key))?.close();
    this.#planes.delete(keyText(key));
  }

  #folderOf(uid: string) {
    return this.#options.host.folderOf(uid);
  }

  async #report(cluster: Cluster, { phase, reason, message, next }: Health): Promise<void> {
    // The scaler's part is not ours to write, nor to compare.
    const { scaler: _, ...ours } = cluster.status;
    const ready = { type: 'Ready', holds: phase === 'Ready', reason, message };
    await this.controller.setStatus(
      { ...cluster, status: ours },
      {
        phase,
        message: shorten(message),
        next,
        URL: ours.URL ?? this.#planes.get(keyText(cluster.metadata))?.url,
        conditions: conditionsFor([ready], ours.conditions, this.#options.runtime.clock.now()),
      },
    );
  }
}

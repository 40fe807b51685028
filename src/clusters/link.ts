import { createReadStream } from 'node:fs';
import type { Duplex } from 'node:stream';
import { shorten } from '../control/conditions.ts';
import { Controller, type Result } from '../control/controller.ts';
import { backoff, delay, SECOND } from '../host/clock.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import { Cluster } from '../kinds/cluster.ts';
import { type Key, keyText, ownedBy } from '../kinds/kind.ts';
import { KUBELET_PORT, nodeAddress, slotOf } from '../kinds/node-network.ts';
import { ClusterLink, type NodeClaim } from '../kinds/node.ts';
import { LINK_PORT, type NodeLink, serveNodeLink } from '../machines/node.ts';
import { unlessExists } from '../store/store.ts';
import { isAdmitted } from './claims/phase.ts';
import { clusterKeyOf, type NodeContext } from './context.ts';
import { linkKey } from './names.ts';
import { archivesFor } from './preload.ts';
import type { TenantView } from './tenant-view.ts';

/** One node's connection, kept up until it is stopped. */
interface Line {
  view: TenantView;
  stop: AbortController;
  link?: NodeLink;
  problem?: string;
}

/**
 * Carries all traffic between a cluster and its nodes, and among them. The cluster's side dials each node through the tunnel, and the
 * node reaches the API server back over that connection, so neither needs a route to the other.
 */
export class Links {
  readonly controller: Controller<ClusterLink>;
  readonly #context: NodeContext;
  readonly #claimsOf: (cluster: Key) => NodeClaim[];
  readonly #imagesDir: string;
  readonly #onChange: (node: Key) => void;
  /** By link, and then by node. */
  readonly #lines = new Map<string, Map<string, Line>>();

  constructor(
    context: NodeContext,
    claimsOf: (cluster: Key) => NodeClaim[],
    imagesDir: string,
    onChange: (node: Key) => void,
  ) {
    this.#context = context;
    this.#claimsOf = claimsOf;
    this.#imagesDir = imagesDir;
    this.#onChange = onChange;
    this.controller = new Controller(context.runtime, ClusterLink, {
      name: 'clusterlink',
      reconcile: (link) => this.#reconcile(link),
      removed: (key) => this.#replace(key),
    });
  }

  async stop(): Promise<void> {
    await this.controller.stop();
    for (const lines of this.#lines.values()) for (const { stop } of lines.values()) stop.abort();
  }

  async ensure(cluster: Cluster): Promise<void> {
    const metadata = { ...linkKey(cluster.metadata), ownerReferences: [ownedBy(cluster)] };
    const spec = { clusterRef: { name: cluster.metadata.name } };
    await this.#context.runtime.store
      .create(ClusterLink, { metadata, spec }, { manager: this.controller.manager })
      .catch(unlessExists);
  }

  /** What the API server dials: a kubelet for `logs`, `exec` and `port-forward`, and a pod for a webhook or the proxy. */
  async dial(cluster: Key, address: string, port: number): Promise<Duplex> {
    const slot = slotOf(address.split('.').map(Number));
    const claim = this.#claimsOf(cluster).find((each) => isAdmitted(each) && each.spec.slot === slot);
    if (!claim) throw new TenderError('NoRoute', `no node or pod of the cluster has the address ${address}`);
    if (address === nodeAddress(claim.spec.slot) && port === KUBELET_PORT) return this.#dial(claim, port);
    const { name } = claim.metadata;
    const link = this.#lines.get(keyText(linkKey(cluster)))?.get(name)?.link;
    if (!link) throw new TenderError('NoRoute', `the link to the node ${name} is down`);
    return link.dial(address, port);
  }

  async #reconcile(link: ClusterLink): Promise<Result> {
    const cluster = clusterKeyOf(link);
    const view = this.#context.viewOf(cluster);
    const wanted = view ? this.#claimsOf(cluster).filter(isAdmitted) : [];
    const lines = this.#lines.get(keyText(link.metadata)) ?? new Map<string, Line>();
    this.#lines.set(keyText(link.metadata), lines);
    for (const [name, line] of lines) {
      if (line.view === view && wanted.some(({ metadata }) => metadata.name === name)) continue;
      line.stop.abort();
      lines.delete(name);
    }
    for (const claim of wanted) {
      if (!view || lines.has(claim.metadata.name)) continue;
      const line = { view, stop: new AbortController() };
      lines.set(claim.metadata.name, line);
      void this.#keep(claim, line);
    }

    const problems = [...lines].flatMap(([name, { problem }]) => (problem ? `${name}: ${problem}` : []));
    await this.controller.setStatus(link, {
      phase: view ? 'Listening' : 'Pending',
      message: view ? shorten(problems.join('; ')) || undefined : "waiting for the cluster's API server",
      nodes: [...(view?.linkedSince.keys() ?? [])].toSorted(),
    });
  }

  /** A cluster that is serving gets a link that was deleted back. */
  async #replace(link: Key): Promise<void> {
    for (const { stop } of this.#lines.get(keyText(link))?.values() ?? []) stop.abort();
    this.#lines.delete(keyText(link));
    const key = { namespace: link.namespace, name: link.name.replace(/-apiserver$/, '') };
    const cluster = this.#context.viewOf(key) && (await this.#context.runtime.store.get(Cluster, key));
    if (cluster && !cluster.metadata.deletionTimestamp) await this.ensure(cluster);
  }

  async #keep(claim: NodeClaim, line: Line): Promise<void> {
    const { clock } = this.#context.runtime;
    const { signal } = line.stop;
    for (let failures = 0; !signal.aborted; failures++) {
      const began = clock.now();
      await this.#carry(claim, line).catch((error: unknown) => (line.problem = messageOf(error)));
      this.controller.wake(linkKey(clusterKeyOf(claim)));
      if (clock.now() - began > 10 * SECOND) failures = 0;
      await delay(clock, backoff(failures, 100, 5 * SECOND), signal);
    }
  }

  /** Resolves when the connection has ended. */
  async #carry(claim: NodeClaim, line: Line): Promise<void> {
    const { store, clock } = this.#context.runtime;
    const { view, stop } = line;
    const { metadata } = claim;
    const archives = await archivesFor(store, clusterKeyOf(claim), this.#imagesDir);
    const images = archives.map((file) => () => createReadStream(file));
    const stream = await this.#dial(claim, LINK_PORT);
    const hangUp = () => stream.destroy();
    stop.signal.addEventListener('abort', hangUp);
    try {
      stop.signal.throwIfAborted();
      line.link = await serveNodeLink(stream, {
        apiserver: () => view.tenant.dial(),
        images,
        packets: (packets) => view.switch.plug(claim.spec.slot, packets),
      });
      line.problem = undefined;
      view.linkedSince.set(metadata.name, clock.now());
      this.controller.wake(linkKey(clusterKeyOf(claim)));
      this.#onChange(metadata);
      await line.link.closed;
      line.link = undefined;
      view.linkedSince.delete(metadata.name);
    } finally {
      stop.signal.removeEventListener('abort', hangUp);
      hangUp();
    }
  }

  async #dial({ metadata: { namespace }, status }: NodeClaim, port: number): Promise<Duplex> {
    const contract = this.#context.contracts.get({ namespace, name: status.infra?.computeContract ?? '' });
    if (!contract) throw new TenderError('NoRoute', "the node's contract has gone");
    return (await this.#context.requesterOf(namespace)).dial(contract, port);
  }
}

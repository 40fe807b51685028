import type { Duplex } from 'node:stream';
import type { Cache } from '../control/cache.ts';
import type { Controller } from '../control/controller.ts';
import { TenderError } from '../host/errors.ts';
import type { Cluster } from '../kinds/cluster.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isOver } from '../kinds/contract-phase.ts';
import type { Infra } from '../kinds/infra.ts';
import { type Key, keyText } from '../kinds/kind.ts';
import { isClusterAddress } from '../kinds/node-network.ts';
import type { Node, NodeClaim } from '../kinds/node.ts';
import { claimController } from './claims/controller.ts';
import { entrySweeper } from './claims/sweep.ts';
import { clusterKeyOf, type NodeContext } from './context.ts';
import { csrApprover } from './csr/approver.ts';
import { Histories } from './history.ts';
import { nodeHost } from './host/controller.ts';
import { gatekeeper } from './host/gatekeeper.ts';
import { tokenSweeper } from './host/join-token.ts';
import type { Pod } from './kubernetes.ts';
import { Links } from './link.ts';
import { infraKey, linkKey } from './names.ts';
import { scaler } from './scaler/controller.ts';
import { TenantView } from './tenant-view.ts';
import type { NodeSide, Tenant } from './tenant.ts';

export interface NodesOptions extends Pick<NodeContext, 'runtime' | 'vault' | 'requesterOf'> {
  /** Of every workspace. The caller starts it first, and stops it. */
  contracts: Cache<ComputeContract>;
  /** Where the archives that clusters preload are. */
  imagesDir: string;
}

/**
 * Everything between a pending pod and a machine:
 *
 *     pod -> scaler -> Node -> NodeClaim -> an entry of the cluster's Infra -> ComputeContract
 */
export class Nodes implements NodeSide {
  readonly histories: Histories;
  readonly #context: NodeContext;
  readonly #views = new Map<string, TenantView>();
  readonly #claims: Controller<NodeClaim>;
  readonly #sweeper: Controller<Infra>;
  readonly #host: Controller<Node>;
  readonly #links: Links;
  readonly #scaler: Controller<Cluster>;
  readonly #recordsOf: (cluster: Key) => Node[];
  readonly #claimsOf: (cluster: Key) => NodeClaim[];

  constructor({ imagesDir, ...options }: NodesOptions) {
    const rentals = options.contracts.index((contract) => {
      const node = nodeOf(contract);
      return node && !isOver(contract) ? keyText(node) : undefined;
    });
    const context = (this.#context = {
      ...options,
      viewOf: (cluster: Key) => this.#views.get(keyText(cluster)),
      rentalsOf: (node: Key) => rentals(keyText(node)),
    });
    this.#claims = claimController(context);
    this.#sweeper = entrySweeper(context);
    this.#host = nodeHost(context);
    this.#claimsOf = byCluster(this.#claims.cache);
    this.#recordsOf = byCluster(this.#host.cache);
    this.#links = new Links(context, this.#claimsOf, imagesDir, (node) => this.#host.wake(node));
    this.#scaler = scaler(context);
    this.histories = new Histories(options.runtime.clock);
    this.#connect();
    this.#countNodes();
  }

  async start(): Promise<void> {
    for (const controller of this.#controllers) await controller.start();
  }

  async stop(): Promise<void> {
    await Promise.all([this.#links.stop(), ...this.#controllers.map((controller) => controller.stop())]);
  }

  async attach(cluster: Cluster, tenant: Tenant): Promise<() => Promise<void>> {
    const { runtime, vault } = this.#context;
    const key = { namespace: cluster.metadata.namespace, name: cluster.metadata.name };
    const view = new TenantView(runtime, tenant);
    const parts = [
      ...view.caches,
      view.vigil,
      csrApprover(this.#context, key, view),
      gatekeeper(runtime.store, key, view),
      tokenSweeper(runtime.store, vault.workspace(key.namespace), view, key),
    ];
    let pending = 0;
    const stopCounting = view.pods.listen((_, now, before) => {
      pending += Number(isPending(now)) - Number(isPending(before));
      this.histories.note(key, { pending });
    });
    const detach = async () => {
      stopCounting();
      if (this.#scaler.cache.get(key)) this.histories.note(key, { pending: 0 });
      if (this.#views.get(keyText(key)) === view) this.#views.delete(keyText(key));
      this.#wakeAllOf(key);
      await Promise.all(parts.map((part) => part.stop()));
    };
    for (const cache of view.caches) cache.listen(() => this.#scaler.wake(key));
    this.#host.follow(view.nodes, ({ metadata: { name } }) => ({ ...key, name }));
    const ifDraining = (name = '') => {
      const { metadata, spec, status } = this.#host.cache.get({ ...key, name }) ?? {};
      return spec?.drain || status?.drain ? metadata : undefined;
    };
    this.#host.follow(view.pods, ({ spec }) => ifDraining(spec.nodeName));
    view.budgets.listen(() => {
      for (const { metadata } of this.#recordsOf(key))
        if (ifDraining(metadata.name)) this.#host.wake(metadata);
    });

    try {
      // The caches first, since the controllers act on what they hold.
      await Promise.all([...view.caches.map((cache) => cache.start()), this.#links.ensure(cluster)]);
      await Promise.all(parts.slice(view.caches.length).map((part) => part.start()));
    } catch (error) {
      await detach();
      throw error;
    }
    this.#views.set(keyText(key), view);
    this.#wakeAllOf(key);
    return detach;
  }

  dial(cluster: Cluster, address: string, port: number): Promise<Duplex> | undefined {
    return isClusterAddress(address) ? this.#links.dial(cluster.metadata, address, port) : undefined;
  }

  /** A stream to a ready pod of a Service, through its node's link. */
  async dialService(cluster: Key, service: Key, port: number): Promise<Duplex> {
    const view = this.#context.viewOf(cluster);
    if (!view) throw new TenderError('ClusterNotServing', `the cluster "${cluster.name}" is not serving`);
    return view.services.dial(service, port, (to) => this.#links.dial(cluster, to.address, to.port));
  }

  remainsOf({ metadata }: Cluster): string | undefined {
    const [first, ...others] = [...this.#recordsOf(metadata), ...this.#claimsOf(metadata)];
    if (!first) return this.#sweeper.cache.get(infraKey(metadata)) && `infra/${infraKey(metadata).name}`;
    const more = new Set([first, ...others].map((each) => each.metadata.name)).size - 1;
    return `the node ${first.metadata.name}${more > 0 ? ` and ${more} more` : ''}`;
  }

  onChange(listener: (cluster: Key) => void): void {
    for (const { cache } of [this.#host, this.#claims, this.#sweeper]) {
      cache.listen(({ namespace }, now, before) => {
        const name = (now ?? before)?.spec.clusterRef?.name;
        if (name && !(now && before)) listener({ namespace, name });
      });
    }
  }

  get #controllers() {
    return [this.#claims, this.#host, this.#sweeper, this.#links.controller, this.#scaler];
  }

  /** Who is woken by what. A Node record, its claim and the node itself have one name. */
  #connect(): void {
    const { contracts } = this.#context;
    const [claims, host, sweeper, links, clusters] = [
      this.#claims,
      this.#host,
      this.#sweeper,
      this.#links.controller,
      this.#scaler,
    ];
    claims.follow(contracts, nodeOf);
    claims.follow(claims.cache, ({ metadata, status }) =>
      status.phase === 'Joining' && status.joinedAt ? metadata : undefined,
    );
    sweeper.cache.listen(({ namespace }, now, before) => {
      const name = (now ?? before)?.spec.clusterRef?.name;
      for (const { metadata } of name ? this.#claimsOf({ namespace, name }) : []) claims.wake(metadata);
    });
    host.follow(claims.cache, ({ metadata }) => metadata);
    // The end of a rental lets its record go, and makes room under the cluster's limit.
    contracts.listen(({ namespace }, now, before) => {
      const { nodeJoin, vmName } = (now ?? before)?.spec ?? {};
      if (!nodeJoin || !vmName || (now && !isOver(now))) return;
      host.wake({ namespace, name: vmName });
      clusters.wake({ namespace, name: nodeJoin.clusterRef.name });
    });
    links.cache.listen((_, link) => {
      for (const { metadata } of link ? this.#recordsOf(clusterKeyOf(link)) : []) host.wake(metadata);
    });
    links.follow(claims.cache, (claim) => linkKey(clusterKeyOf(claim)));
    sweeper.follow(claims.cache, (claim) => infraKey(clusterKeyOf(claim)));
    sweeper.follow(host.cache, (node) => infraKey(clusterKeyOf(node)));
    clusters.follow(host.cache, clusterKeyOf);
    clusters.cache.listen((key, now, before) => {
      if (now?.metadata.generation !== before?.metadata.generation) this.#wakeAllOf(key);
      if (now?.spec.publishInfra !== before?.spec.publishInfra) sweeper.wake(infraKey(key));
    });
  }

  #countNodes(): void {
    const count = (cluster: Key) => {
      if (!this.#scaler.cache.get(cluster)) return this.histories.forget(cluster);
      const records = this.#recordsOf(cluster).filter(({ status }) => status.phase !== 'Ended');
      const nodes = records.filter(({ status }) => status.joinedAt).length;
      this.histories.note(cluster, { nodes, starting: records.length - nodes });
    };
    this.#scaler.cache.listen(count);
    this.#host.cache.listen((_, now, before) => {
      const node = now ?? before;
      if (node) count(clusterKeyOf(node));
    });
  }

  #wakeAllOf(cluster: Key): void {
    for (const { metadata } of this.#recordsOf(cluster)) this.#host.wake(metadata);
    for (const { metadata } of this.#claimsOf(cluster)) this.#claims.wake(metadata);
    this.#links.controller.wake(linkKey(cluster));
    this.#sweeper.wake(infraKey(cluster));
    this.#scaler.wake(cluster);
  }
}

function isPending(pod: Pod | undefined): boolean {
  return pod?.status?.phase === 'Pending' && !pod.metadata.deletionTimestamp;
}

function nodeOf({ metadata, spec }: ComputeContract): Key | undefined {
  return spec.nodeJoin && spec.vmName ? { namespace: metadata.namespace, name: spec.vmName } : undefined;
}

function byCluster<T extends Node | NodeClaim>(cache: Cache<T>): (cluster: Key) => T[] {
  const find = cache.index((object) => keyText(clusterKeyOf(object)));
  return (cluster) => find(keyText(cluster));
}

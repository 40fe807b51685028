import { Cache } from '../control/cache.ts';
import type { Runtime } from '../control/runtime.ts';
import { GROUP } from '../kinds/names.ts';
import { type Patch, retryOnConflict, unlessGone } from '../store/store.ts';
import { DaemonSet, PersistentVolumeClaim, Pod, PodDisruptionBudget, TenantNode } from './kubernetes.ts';
import { Services } from './services.ts';
import { Switch } from './switch.ts';
import type { Tenant } from './tenant.ts';
import { Vigil } from './vigil.ts';

export const AS_TENDER = { manager: `${GROUP}/nodes` };

/** What Tender watches of one cluster. */
export class TenantView {
  readonly tenant: Tenant;
  readonly runtime: Runtime;
  readonly vigil: Vigil;
  readonly services: Services;
  readonly pods: Cache<Pod>;
  readonly nodes: Cache<TenantNode>;
  readonly daemonSets: Cache<DaemonSet>;
  readonly volumeClaims: Cache<PersistentVolumeClaim>;
  readonly budgets: Cache<PodDisruptionBudget>;
  /** When the link to each connected node came up. */
  readonly linkedSince = new Map<string, number>();
  readonly switch = new Switch();
  readonly #podsOn: (node: string) => Pod[];

  constructor(runtime: Runtime, tenant: Tenant) {
    this.tenant = tenant;
    this.runtime = { ...runtime, store: tenant.store, duty: undefined };
    this.vigil = new Vigil(runtime.clock);
    this.services = new Services(this.runtime);
    this.pods = new Cache(this.runtime, Pod);
    this.nodes = new Cache(this.runtime, TenantNode);
    this.daemonSets = new Cache(this.runtime, DaemonSet);
    this.volumeClaims = new Cache(this.runtime, PersistentVolumeClaim);
    this.budgets = new Cache(this.runtime, PodDisruptionBudget);
    this.#podsOn = this.pods.index(({ spec }) => spec.nodeName ?? '');
  }

  get caches() {
    return [this.pods, this.nodes, this.daemonSets, this.volumeClaims, this.budgets];
  }

  /** Nothing is declared overdue until we have watched for a while, as after a restart or a sleep. */
  get since(): number {
    return this.vigil.since;
  }

  get hasUnboundPods(): boolean {
    return this.#podsOn('').length > 0;
  }

  /** Asks the API server, since a node that is absent from the cache may only be late. */
  findNode(name: string): Promise<TenantNode | undefined> {
    return this.tenant.store.get(TenantNode, { namespace: '', name });
  }

  /** Patches the version that `change` was shown, since a list of taints is replaced whole. */
  editNode(name: string, change: (node: TenantNode) => Patch<TenantNode> | undefined): Promise<void> {
    return retryOnConflict(async () => {
      const node = await this.findNode(name);
      const patch = node && change(node);
      if (!node || !patch) return;
      const metadata = { ...patch.metadata, resourceVersion: node.metadata.resourceVersion };
      await this.tenant.store.patch(TenantNode, node.metadata, { ...patch, metadata }, AS_TENDER);
    });
  }

  /** Removes a node whose machine is gone or going. Kubernetes would show its pods as Running for a minute more. */
  async removeNode(name: string): Promise<void> {
    const { store } = this.tenant;
    // The node goes first, or the pods' replacements could be scheduled onto it.
    const node = await store.delete(TenantNode, { namespace: '', name });
    // A kubelet may put a finalizer on its own node, and nobody would ever take it off.
    if (node?.metadata.finalizers?.length)
      await store
        .patch(TenantNode, node.metadata, { metadata: { finalizers: null } }, AS_TENDER)
        .catch(unlessGone);
    await this.removePods(name);
  }

  async removePods(node: string): Promise<void> {
    const { store } = this.tenant;
    const deletions = this.#podsOn(node).map(({ metadata }) =>
      store.delete(Pod, metadata, { uid: metadata.uid, gracePeriodSeconds: 0 }).catch(unlessGone),
    );
    await Promise.all(deletions);
  }
}

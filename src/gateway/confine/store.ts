import { TenderError } from '../../host/errors.ts';
import type { Quotas } from '../../kinds/gateway.ts';
import type { Store } from '../../store/store.ts';

/** The store as one member may use it. */
export function confinedStore(store: Store, workspace: string, _quotas: () => Quotas): Store {
  function inside<K extends { namespace?: string }>(key: K): K {
    if ((key.namespace ?? workspace) !== workspace)
      throw new TenderError('Forbidden', `your workspace is ${workspace}`);
    return { ...key, namespace: workspace };
  }
  return {
    get: async (kind, key) => store.get(kind, inside(key)),
    list: async (kind, selector = {}) => store.list(kind, inside(selector)),
    watch: (kind, selector, ...rest) => store.watch(kind, inside(selector), ...rest),
    create: async (kind, draft, how) =>
      store.create(kind, { ...draft, metadata: inside(draft.metadata) }, how),
    apply: async (kind, draft, how) => store.apply(kind, { ...draft, metadata: inside(draft.metadata) }, how),
    update: async (kind, object, how) =>
      store.update(kind, { ...object, metadata: inside(object.metadata) }, how),
    patch: async (kind, key, ...rest) => store.patch(kind, inside(key), ...rest),
    delete: async (kind, key, how) => store.delete(kind, inside(key), how),
  };
}

import { TenderError } from '../host/errors.ts';
import { readsOf, type Store } from '../store/store.ts';
import type { Leases } from './leases.ts';
import type { Runtime } from './runtime.ts';

/** A runtime whose controllers act, and whose store takes writes, only while this process holds the lease. */
export function leading(runtime: Runtime, leases: Leases, lease: string): Runtime {
  const { store } = runtime;
  const covers = () => leases.holds(lease);
  function check(): void {
    if (!covers()) throw new TenderError('NotLeader', `this replica does not hold the lease ${lease}`);
  }
  async function checked<T>(write: () => Promise<T>): Promise<T> {
    check();
    return write();
  }
  const fenced: Store = {
    ...readsOf(store),
    create: (...args) => checked(() => store.create(...args)),
    update: (...args) => checked(() => store.update(...args)),
    patch: (...args) => checked(() => store.patch(...args)),
    apply: (...args) => checked(() => store.apply(...args)),
    delete: (...args) => checked(() => store.delete(...args)),
  };
  return {
    ...runtime,
    store: fenced,
    duty: { covers, check, listen: (listener) => leases.listen(listener) },
  };
}

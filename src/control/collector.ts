import { messageOf } from '../host/errors.ts';
import { keyText, type Kind, type OwnerReference, type Resource } from '../kinds/kind.ts';
import { Cache } from './cache.ts';
import type { Runtime } from './runtime.ts';
import { WorkQueue } from './work-queue.ts';

const WORKERS = 4;

/**
 * Deletes each object whose owners have all gone. The embedded store does that itself, but an API server leaves it
 * to a controller manager, which may be absent or minutes behind. Any number of collectors can run at once.
 */
export class Collector {
  readonly #runtime: Runtime;
  readonly #followed = new Map<string, { kind: Kind; cache: Cache<Resource> }>();
  /** By the uid of an owner. */
  readonly #dependents = new Map<string, Set<string>>();
  readonly #queue: WorkQueue;

  constructor(runtime: Runtime, kinds: readonly Kind[]) {
    this.#runtime = runtime;
    this.#queue = new WorkQueue(runtime.clock, WORKERS, (id) =>
      this.#collect(id).catch((error: unknown) => {
        runtime.log.warn({ object: id, error: messageOf(error) }, 'not collected');
        throw error;
      }),
    );
    for (const kind of kinds) {
      const cache = new Cache(runtime, kind);
      cache.listen((key, now, before) => this.#note(`${kind.kind}/${keyText(key)}`, now, before));
      this.#followed.set(kind.kind, { kind, cache });
    }
  }

  async start(): Promise<void> {
    await Promise.all([...this.#followed.values()].map(({ cache }) => cache.start()));
    this.#queue.open();
  }

  async stop(): Promise<void> {
    for (const { cache } of this.#followed.values()) cache.stop();
    await this.#queue.close();
  }

  #note(id: string, now: Resource | undefined, before: Resource | undefined): void {
    for (const { uid } of ownersOf(before)) {
      this.#dependents.get(uid)?.delete(id);
      if (this.#dependents.get(uid)?.size === 0) this.#dependents.delete(uid);
    }
    for (const { uid } of ownersOf(now))
      this.#dependents.set(uid, (this.#dependents.get(uid) ?? new Set<string>()).add(id));
    if (ownersOf(now).length > 0) this.#queue.add(id);
    if (before && before.metadata.uid !== now?.metadata.uid)
      for (const dependent of this.#dependents.get(before.metadata.uid) ?? []) this.#queue.add(dependent);
  }

  async #collect(id: string): Promise<undefined> {
    const { store } = this.#runtime;
    const [kindName = '', namespace = '', name = ''] = id.split('/');
    const followed = this.#followed.get(kindName);
    const object = followed?.cache.get({ namespace, name });
    if (!followed || !object || object.metadata.deletionTimestamp || ownersOf(object).length === 0) return;
    for (const owner of ownersOf(object)) if (!(await this.#hasGone(owner, namespace))) return;
    // On this version only: it may have just been given another owner.
    const { uid, resourceVersion } = object.metadata;
    await store.delete(followed.kind, object.metadata, { uid, resourceVersion });
  }

  /** An owner of a kind that we cannot read is never known to have gone. */
  async #hasGone({ apiVersion, kind, name, uid }: OwnerReference, namespace: string): Promise<boolean> {
    const followed = this.#followed.get(kind);
    if (followed?.kind.apiVersion !== apiVersion) return false;
    if (followed.cache.get({ namespace, name })?.metadata.uid === uid) return false;
    // The cache cannot tell an object that has gone from one that it has yet to see.
    return (await this.#runtime.store.get(followed.kind, { namespace, name }))?.metadata.uid !== uid;
  }
}

function ownersOf(object: Resource | undefined): OwnerReference[] {
  return object?.metadata.ownerReferences ?? [];
}

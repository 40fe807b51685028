import type { Clock } from '../host/clock.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import type { Log } from '../host/log.ts';
import { Event } from '../kinds/event.ts';
import type { Draft, Key, Kind, Resource } from '../kinds/kind.ts';
import { API_VERSION } from '../kinds/names.ts';
import { admitted, check, isCustom, reworded } from './admission.ts';
import { explained } from './kubernetes-checks.ts';
import { statusOf } from './kubernetes-client.ts';
import type { KubernetesStore } from './kubernetes-store.ts';
import { checkPreconditions, notFound } from './revise.ts';
import { matcher } from './selector.ts';
import { ServerOutages } from './server-outages.ts';
import { SharedWatch, type Source } from './shared-watch.ts';
import {
  type DeleteOptions,
  type Patch,
  type Preconditions,
  retryOnConflict,
  type Selector,
  type Store,
  unlessExists,
  type WriteOptions,
} from './store.ts';

/**
 * Tender's own objects on an API server, behaving as they do in the embedded store. What is read is checked as
 * well as what is written, since kubectl writes past us. Kinds that are not Tender's pass through.
 */
export class CustomResourceStore implements Store {
  readonly #server: KubernetesStore;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #outages: ServerOutages;
  readonly #watches = new Map<Kind, SharedWatch<Resource>>();

  constructor(server: KubernetesStore, clock: Clock, log: Log) {
    this.#server = server;
    this.#clock = clock;
    this.#log = log;
    this.#outages = new ServerOutages(
      () => server.list(Event, { namespace: 'default', name: 'probe' }),
      clock,
      log,
    );
  }

  async get<T extends Resource>(kind: Kind<T>, key: Key) {
    const found = await this.#server.get(kind, key).catch(this.#fail);
    return found && admitted(kind, found);
  }

  async list<T extends Resource>(kind: Kind<T>, selector: Selector = {}) {
    // The server cannot select custom resources by their fields.
    const asked = isCustom(kind) ? { ...selector, fields: undefined } : narrowed(kind, selector);
    const { items, resourceVersion } = await this.#server.list(kind, asked).catch(this.#fail);
    const found = items.map((item) => admitted(kind, item));
    return {
      items: isCustom(kind) ? found.filter(matcher(selector)) : found,
      resourceVersion,
    };
  }

  watch<T extends Resource>(kind: Kind<T>, selector: Selector, resourceVersion: string, signal: AbortSignal) {
    if (!isCustom(kind)) return this.#watch(kind, narrowed(kind, selector), resourceVersion, signal);
    return this.#watchOf(kind).follow(resourceVersion, matcher(selector), signal);
  }

  async create<T extends Resource, I>(kind: Kind<T, I>, draft: Draft<NoInfer<I>>, options: WriteOptions) {
    check(kind, draft);
    return this.#write(kind, draft.metadata, options, () => this.#server.create(kind, draft, options), draft);
  }

  async update<T extends Resource>(kind: Kind<T>, object: T, options: WriteOptions) {
    if (!options.subresource) check(kind, object);
    return this.#write(kind, object.metadata, options, () => this.#server.update(kind, object, options));
  }

  async patch<T extends Resource>(kind: Kind<T>, key: Key, patch: Patch<NoInfer<T>>, options: WriteOptions) {
    const send = (change: Patch<T>, how: WriteOptions) => this.#server.patch(kind, key, change, how);
    return this.#write(kind, key, options, () => this.#merge(kind, key, patch, options, send));
  }

  async apply<T extends Resource, I>(
    kind: Kind<T, I>,
    draft: Draft<Partial<NoInfer<I>>>,
    options: WriteOptions & { force?: boolean },
  ) {
    const send = (change: typeof draft, how: WriteOptions) => this.#server.apply(kind, change, how);
    return this.#write(
      kind,
      draft.metadata,
      options,
      () => this.#merge(kind, draft.metadata, draft, options, send),
      draft,
    );
  }

  async delete<T extends Resource>(kind: Kind<T>, key: Key, options?: DeleteOptions) {
    const found = await this.#server.delete(kind, key, options).catch(this.#fail);
    return found && admitted(kind, found);
  }

  close(): void {
    for (const watch of this.#watches.values()) watch.close();
    this.#outages.close();
    this.#server.close();
  }

  readonly #fail = (error: unknown): never => {
    throw error instanceof TenderError ? this.#outages.classify(explained(error)) : error;
  };

  /** `draft` is given if the write may create the object, and so its workspace. */
  async #write<T extends Resource>(
    kind: Kind<T>,
    key: Key,
    options: WriteOptions,
    send: () => Promise<T>,
    draft?: Draft<unknown>,
  ) {
    const written = await send()
      .catch(async (error: unknown) => {
        if (!hasReason(error, 'NotFound') || statusOf(error).details?.kind !== 'namespaces') throw error;
        if (!draft || options.subresource) throw notFound(kind, key);
        const checked = check(kind, draft);
        if (options.dryRun) return { ...checked, metadata: { ...checked.metadata, ...draft.metadata } } as T;
        await this.#makeWorkspace(key.namespace);
        return send();
      })
      .catch((error: unknown) => {
        if (hasReason(error, 'NotFound') && statusOf(error).details?.name === key.name)
          throw notFound(kind, key);
        return this.#fail(reworded(kind, key, error));
      });
    return admitted(kind, written);
  }

  /** Sends a patch or an apply, with the checks that the server leaves out. */
  async #merge<T extends Resource, Change>(
    kind: Kind<T>,
    key: Key,
    change: Change,
    options: WriteOptions,
    send: (change: Change, options: WriteOptions) => Promise<T>,
  ): Promise<T> {
    const { metadata, spec } = change as { metadata?: Preconditions; spec?: unknown };
    if (isCustom(kind) && !options.subresource && spec !== undefined) {
      // Only the server knows what the merge gives.
      const result = await send(change, { ...options, dryRun: true });
      check(kind, result);
      if (options.dryRun) return result;
    }
    if (!options.subresource || !metadata?.uid || metadata.resourceVersion) return send(change, options);
    // In a write to the status the server ignores the uid, and would let it land on a namesake.
    return retryOnConflict(async () => {
      const current = await this.#server.get(kind, key);
      if (!current) throw notFound(kind, key);
      checkPreconditions(kind, current, metadata);
      const { resourceVersion } = current.metadata;
      return send({ ...change, metadata: { ...metadata, resourceVersion } }, options);
    });
  }

  async #makeWorkspace(name: string): Promise<void> {
    const body = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
    await this.#server.client.json('/api/v1/namespaces', { method: 'POST', body }).catch((error: unknown) => {
      if (!hasReason(error, 'Forbidden')) return unlessExists(error);
      throw new TenderError('NoWorkspace', `there is no namespace "${name}", and Tender may not make one`, {
        next: `Make it with: kubectl create namespace ${name}`,
      });
    });
  }

  async *#watch<T extends Resource>(
    kind: Kind<T>,
    selector: Selector,
    version: string,
    signal: AbortSignal,
    caughtUp?: (version: string) => void,
  ) {
    try {
      for await (const { type, object } of this.#server.watch(kind, selector, version, signal, caughtUp))
        yield { type, object: admitted(kind, object) };
    } catch (error) {
      this.#fail(error);
    }
  }

  #watchOf<T extends Resource>(kind: Kind<T>): SharedWatch<T> {
    const source: Source<T> = {
      kind: kind.kind,
      listAt: async (version) => (await this.#server.list(kind, {}, version).catch(this.#fail)).items,
      watch: (...from) => this.#watch(kind, {}, ...from),
    };
    if (!this.#watches.has(kind)) this.#watches.set(kind, new SharedWatch(source, this.#clock, this.#log));
    return this.#watches.get(kind) as SharedWatch<T>;
  }
}

/** Most of a cluster's events are about pods and the like. */
function narrowed(kind: Kind, selector: Selector): Selector {
  if (kind !== Event) return selector;
  return {
    ...selector,
    fields: [`involvedObject.apiVersion=${API_VERSION}`, selector.fields ?? []].flat().join(),
  };
}

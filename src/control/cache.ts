import { setMaxListeners } from 'node:events';
import { backoff, delay, SECOND } from '../host/clock.ts';
import { hasReason, messageOf, Outage } from '../host/errors.ts';
import { type Key, keyText, type Kind, type Resource } from '../kinds/kind.ts';
import type { Selector } from '../store/store.ts';
import type { Runtime } from './runtime.ts';

const LONGEST_RETRY = 30 * SECOND;

/** `now` is absent once the object has gone, and `before` when it is first seen. */
export type Listener<T> = (key: Key, now: T | undefined, before: T | undefined) => void;

/** A copy of some objects, kept current by one watch. It may lag behind the store. */
export class Cache<T extends Resource> {
  readonly #runtime: Runtime;
  readonly #kind: Kind<T>;
  readonly #selector: Selector;
  readonly #objects = new Map<string, T>();
  readonly #listeners = new Set<Listener<T>>();
  readonly #stop = new AbortController();

  constructor(runtime: Runtime, kind: Kind<T>, selector: Selector = {}) {
    this.#runtime = runtime;
    this.#kind = kind;
    this.#selector = selector;
    setMaxListeners(0, this.#stop.signal);
  }

  /** Resolves once the cache is full. */
  async start(): Promise<void> {
    void this.#follow(await this.#relist());
  }

  stop(): void {
    this.#stop.abort();
  }

  get(key: Key): T | undefined {
    return this.#objects.get(keyText(key));
  }

  values(): T[] {
    return [...this.#objects.values()];
  }

  /** Returns a function that stops the calls. */
  listen(listener: Listener<T>): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /**
   * Files each object under the value that `valueOf` gives it, if any, and returns the look-up.
   *
   *     const withPhase = cache.index((bid) => bid.status.phase);
   *     withPhase('Won');
   */
  index<V>(valueOf: (object: T) => V | undefined): (value: V) => T[] {
    const shelves = new Map<V | undefined, Map<string, T>>();
    const file: Listener<T> = (key, now, before) => {
      const [from, to] = [before && valueOf(before), now && valueOf(now)];
      shelves.get(from)?.delete(keyText(key));
      if (shelves.get(from)?.size === 0) shelves.delete(from);
      if (now && to !== undefined)
        shelves.set(to, (shelves.get(to) ?? new Map<string, T>()).set(keyText(key), now));
    };
    for (const object of this.#objects.values()) file(object.metadata, object, undefined);
    this.listen(file);
    return (value) => [...(shelves.get(value)?.values() ?? [])];
  }

  /** The first value that `find` gives, asked now and after each change. Undefined after `timeoutMs` or a stop. */
  until<R>(find: () => R | undefined | false, timeoutMs?: number): Promise<R | undefined> {
    const { signal } = this.#stop;
    const found = find();
    if (found || signal.aborted) return Promise.resolve(found || undefined);
    return new Promise((resolve) => {
      const finish = (value?: R) => {
        for (const undo of undos) undo?.();
        resolve(value);
      };
      const giveUp = () => finish();
      signal.addEventListener('abort', giveUp);
      const undos = [
        () => signal.removeEventListener('abort', giveUp),
        timeoutMs === undefined ? undefined : this.#runtime.clock.after(timeoutMs, giveUp),
        this.listen(() => {
          const value = find();
          if (value) finish(value);
        }),
      ];
    });
  }

  async #follow(listedAt: string): Promise<void> {
    const { store, clock, log } = this.#runtime;
    const { signal } = this.#stop;
    let version: string | undefined = listedAt;
    for (let failures = 0; !signal.aborted; failures++) {
      const began = clock.now();
      try {
        version ??= await this.#relist();
        for await (const { type, object } of store.watch(this.#kind, this.#selector, version, signal)) {
          this.#set(object.metadata, type === 'DELETED' ? undefined : object);
          version = object.metadata.resourceVersion;
          failures = 0;
        }
      } catch (error) {
        if (hasReason(error, 'Expired')) version = undefined;
        else if (error instanceof Outage) await error.over;
        else log.warn({ kind: this.#kind.kind, error: messageOf(error) }, 'watch failed');
      }
      // Servers end a quiet watch now and then, which is no failure.
      if (clock.now() - began >= LONGEST_RETRY) failures = 0;
      if (failures > 0) await delay(clock, backoff(failures - 1, 100, LONGEST_RETRY), signal);
    }
  }

  async #relist(): Promise<string> {
    const { items, resourceVersion } = await this.#runtime.store.list(this.#kind, this.#selector);
    const listed = new Set(items.map(({ metadata }) => keyText(metadata)));
    for (const [key, { metadata }] of this.#objects) if (!listed.has(key)) this.#set(metadata, undefined);
    for (const item of items) {
      if (this.get(item.metadata)?.metadata.resourceVersion !== item.metadata.resourceVersion)
        this.#set(item.metadata, item);
    }
    return resourceVersion;
  }

  #set(key: Key, object: T | undefined): void {
    const before = this.get(key);
    if (!before && !object) return;
    // Field ownership is half of an object's size, and no reader of a cache needs it.
    const now = object && { ...object, metadata: { ...object.metadata, managedFields: undefined } };
    if (now) this.#objects.set(keyText(key), now);
    else this.#objects.delete(keyText(key));
    for (const listener of this.#listeners) {
      try {
        listener(key, now, before);
      } catch (error) {
        // Thrown on, it would end the watch, and the other listeners would never hear of this change.
        this.#runtime.log.error({ kind: this.#kind.kind, error: messageOf(error) }, 'listener failed');
      }
    }
  }
}

import { isDeepStrictEqual } from 'node:util';
import { MINUTE } from '../host/clock.ts';
import { afterOutage, hasReason, messageOf } from '../host/errors.ts';
import { type Draft, type Key, keyText, type Kind, type Resource } from '../kinds/kind.ts';
import { FAULT_ANNOTATION, GROUP } from '../kinds/names.ts';
import { asStored } from '../store/json.ts';
import type { Patch, Selector } from '../store/store.ts';
import type { Pass, Worker } from './activity.ts';
import { Cache } from './cache.ts';
import { recordWarning } from './events.ts';
import { isOurs, type Runtime } from './runtime.ts';
import { WorkQueue } from './work-queue.ts';

/**
 * How a pass ends. Nothing: there is no more to do, and a deleting object may go. Otherwise it is
 * waiting, for a watch event or for `after` ms. A pass that throws is retried with backoff.
 */
export type Result = { after?: number } | undefined | void;

export const WAIT: Result = {};
export const AGAIN: Result = { after: 0 };

/** A timer stands still while the machine sleeps, so waiting objects are also looked at this often. */
const SWEEP_INTERVAL = MINUTE;

/** A pass that makes its own object stale and then fails would otherwise restart for ever, with no backoff. */
const MAX_RESTARTS = 10;

export interface ControllerOptions<T> {
  /** Names its log and its field manager. */
  name: string;
  selector?: Selector;
  workers?: number;
  /** Added before the first pass, and removed when a pass over the deleting object has no more to do. */
  finalizer?: string;
  /** Gets the object as the store has it now, and never learns which event woke it. */
  reconcile(object: T): Promise<Result>;
  /** Runs when a pass finds the object gone. */
  removed?(key: Key): Promise<void> | void;
  /** What else names the object in the log. */
  logFields?(object: T): Record<string, unknown>;
  /** Runs in place of `reconcile` while the object is another replica's to act on. It must write nothing. */
  standBy?(object: T): Promise<void> | void;
}

export type StatusOf<T> = T extends { status: infer Status } ? Status : never;

export class Controller<T extends Resource> {
  readonly cache: Cache<T>;
  readonly manager: string;
  readonly selector: Selector | undefined;
  readonly #runtime: Runtime;
  readonly #kind: Kind<T>;
  readonly #options: ControllerOptions<T>;
  readonly #queue: WorkQueue;
  readonly #worker: Worker;
  /** When, by the wall clock, each waiting object is due. */
  readonly #deadlines = new Map<string, number>();
  /** How many passes in a row have ended on a stale object. */
  readonly #restarts = new Map<string, number>();
  readonly #unlisten: (() => void) | undefined;
  #cancelSweep = () => {};
  #stopped = false;

  constructor(runtime: Runtime, kind: Kind<T>, options: ControllerOptions<T>) {
    this.#runtime = runtime;
    this.#kind = kind;
    this.#options = options;
    this.manager = `${GROUP}/${options.name}`;
    this.selector = options.selector;
    this.#queue = new WorkQueue(runtime.clock, options.workers ?? 1, (key) => this.#pass(key));
    this.cache = new Cache(runtime, kind, options.selector);
    this.#worker = {
      controller: options.name,
      kind: kind.kind,
      load: () => this.#queue.load(),
      objects: () => this.cache.values(),
    };
    this.cache.listen((key, now, before) => {
      if (!now || !before || concerns(now.metadata, before.metadata)) this.wake(key);
      else if (isOurs(runtime, now) !== isOurs(runtime, before)) this.wake(key);
    });
    this.#unlisten = runtime.duty?.listen?.(() => {
      for (const { metadata } of this.cache.values()) this.wake(metadata);
    });
  }

  async start(): Promise<void> {
    await this.cache.start();
    if (!this.#stopped) this.#runtime.activity?.workers.add(this.#worker);
    this.#queue.open();
    this.#sweep();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelSweep();
    this.#unlisten?.();
    this.cache.stop();
    await this.#queue.close();
    this.#runtime.activity?.workers.delete(this.#worker);
  }

  wake(key: Key): void {
    this.#queue.add(keyText(key));
  }

  /** Wakes the object that `keyOf` names whenever an object in another cache changes. */
  follow<Other extends Resource>(cache: Cache<Other>, keyOf: (object: Other) => Key | undefined): () => void {
    return cache.listen((_, now, before) => {
      for (const object of [before, now]) {
        const key = object && keyOf(object);
        if (key) this.wake(key);
      }
    });
  }

  /**
   * Replaces the status that this controller wrote last, unless it is the same. If the object has changed
   * since it was read, the pass ends here and a new one starts, so no decision rests on a stale spec.
   */
  async setStatus(object: T, status: StatusOf<T>): Promise<T> {
    const { namespace, name, uid, resourceVersion, generation } = object.metadata;
    const next = asStored({ ...(status as object), observedGeneration: generation });
    if (isDeepStrictEqual(next, (object as { status?: unknown }).status)) return object;
    const draft = { metadata: { namespace, name, uid, resourceVersion }, status: next } as Draft<object>;
    const stored = await this.#runtime.store.apply(this.#kind, draft, {
      manager: this.manager,
      subresource: 'status',
      force: true,
    });
    this.#runtime.activity?.emit('status', stored, object);
    return stored;
  }

  async #pass(text: string): Promise<number | undefined> {
    const { store, clock, log, activity } = this.#runtime;
    const [namespace = '', name = ''] = text.split('/');
    const key = { namespace, name };
    this.#deadlines.delete(text);
    const restarts = this.#restarts.get(text) ?? 0;
    this.#restarts.delete(text);
    const began = performance.now();
    let outcome: Pass['outcome'] = 'done';
    let object: T | undefined;
    try {
      // The cache is good enough to leave an object alone by, and spares the server a read from every replica.
      const seen = this.cache.get(key);
      object = seen && !isOurs(this.#runtime, seen) ? seen : await store.get(this.#kind, key);
      const result = object ? await this.#reconcile(object) : await this.#options.removed?.(key);
      if (result?.after) this.#deadlines.set(text, clock.now() + result.after);
      return result?.after;
    } catch (error) {
      if (this.#stopped || hasReason(error, 'NotLeader')) return undefined;
      outcome = 'failed';
      afterOutage(error, () => this.wake(key));
      if (object && hasReason(error, 'Conflict', 'NotFound') && (await this.#isStale(object))) {
        this.#restarts.set(text, restarts + 1);
        if (restarts < MAX_RESTARTS) {
          outcome = 'stale';
          return 0;
        }
      }
      const more = object && this.#options.logFields?.(object);
      log.warn(
        { controller: this.#options.name, workspace: namespace, name, ...more, error: messageOf(error) },
        'pass failed',
      );
      if (object) await recordWarning(this.#runtime, object, 'Retrying', messageOf(error));
      throw error;
    } finally {
      const { controller, kind } = this.#worker;
      activity?.emit('pass', { controller, kind, outcome, ms: performance.now() - began });
    }
  }

  async #reconcile(found: T): Promise<Result> {
    const { finalizer, reconcile, standBy } = this.#options;
    if (!isOurs(this.#runtime, found)) return standBy?.(found);
    const fault = found.metadata.annotations?.[FAULT_ANNOTATION];
    if (fault && !found.metadata.deletionTimestamp)
      return recordWarning(this.#runtime, found, 'Invalid', fault);
    if (!finalizer) return reconcile(found);
    const { deletionTimestamp, finalizers = [] } = found.metadata;
    const held = finalizers.includes(finalizer);
    if (!deletionTimestamp)
      return reconcile(held ? found : await this.#setFinalizers(found, [...finalizers, finalizer]));
    if (!held) return;

    const result = await reconcile(found);
    if (result) return result;
    // The pass may have written the status, and so changed the version.
    const latest = await this.#runtime.store.get(this.#kind, found.metadata);
    if (latest?.metadata.uid !== found.metadata.uid) return;
    await this.#setFinalizers(
      latest,
      latest.metadata.finalizers?.filter((other) => other !== finalizer) ?? [],
    );
  }

  #setFinalizers({ metadata }: T, finalizers: string[]): Promise<T> {
    const patch = { metadata: { resourceVersion: metadata.resourceVersion, finalizers } } as Patch<T>;
    return this.#runtime.store.patch(this.#kind, metadata, patch, { manager: this.manager });
  }

  async #isStale({ metadata }: T): Promise<boolean> {
    const latest = await this.#runtime.store.get(this.#kind, metadata);
    return latest?.metadata.resourceVersion !== metadata.resourceVersion;
  }

  #sweep(): void {
    const { clock } = this.#runtime;
    for (const [key, due] of this.#deadlines) if (due <= clock.now()) this.#queue.add(key);
    if (!this.#stopped) this.#cancelSweep = clock.after(SWEEP_INTERVAL, () => this.#sweep());
  }
}

/** A change to status, labels or annotations alone is no reason for a pass. */
function concerns(now: Resource['metadata'], before: Resource['metadata']): boolean {
  return now.uid !== before.uid || now.generation !== before.generation;
}

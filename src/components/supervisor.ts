import { EventEmitter, once } from 'node:events';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { Controller, type Result, WAIT } from '../control/controller.ts';
import { isOurs, type Runtime } from '../control/runtime.ts';
import { SECOND } from '../host/clock.ts';
import type { Component } from '../kinds/component.ts';
import { type Key, keyText } from '../kinds/kind.ts';
import { currentSite, type Site, unavailable } from '../net/listen.ts';
import type { Vault } from '../vault/vault.ts';
import { Drains } from './drains.ts';
import { exposedKey, type Exposures } from './exposures.ts';
import { Run, type RunHost, type RunState } from './run.ts';
import type { Instance, Service } from './service.ts';
import { statusOf } from './status.ts';

const SETTLE_TIMEOUT = 30 * SECOND;

/** What all supervisors have in common. */
export interface Shared {
  dir: string;
  vault: Vault;
  /** Each supervisor by its kind. Services find each other through it. */
  peers: Map<string, Supervisor>;
  exposures?: Exposures;
}

/** Keeps one service running for each object of a kind, and reports on it in the object's status. */
export class Supervisor<T extends Component = Component, I extends Instance = Instance> {
  readonly service: Service<T, I>;
  readonly #runtime: Runtime;
  readonly #shared: Shared;
  readonly #controller: Controller<T>;
  readonly #runs = new Map<string, Run<T, I>>();
  readonly #drains: Drains;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #stopped = false;

  constructor(runtime: Runtime, service: Service<T, I>, shared: Shared) {
    this.service = service;
    this.#runtime = runtime;
    this.#shared = shared;
    this.#drains = new Drains(runtime);
    shared.peers.set(service.kind.kind, this as unknown as Supervisor);
    this.#controller = new Controller(runtime, service.kind, {
      name: 'components',
      workers: 8,
      finalizer: service.finalizer,
      reconcile: (object) => this.#reconcile(object),
      removed: (key) => this.#stopRun(key),
      standBy: (object) => this.#standBy(object),
    });
    this.#controller.cache.listen(() => this.#changes.emit('change'));
    if (shared.exposures)
      this.#controller.follow(shared.exposures.cache, (exposure) => exposedKey(service.kind.kind, exposure));
  }

  start(): Promise<void> {
    return this.#controller.start();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#changes.emit('change');
    await this.#controller.stop();
    await Promise.allSettled([...this.#runs.values()].map(({ object }) => this.#stopRun(object.metadata)));
  }

  /** The instances that are ready. */
  running(namespace?: string): { object: T; instance: I }[] {
    return [...this.#runs.values()].flatMap(({ object, state }) =>
      state.phase === 'Ready' && (namespace ?? object.metadata.namespace) === object.metadata.namespace
        ? [{ object, instance: state.instance }]
        : [],
    );
  }

  /** Each service that is meant to run here, with what keeps it from its work, if anything does. */
  troubles(): [T, string | undefined][] {
    return [...this.#runs.values()].map((run) => {
      const { ready, phase, message } = statusOf(run.object, run, 0);
      return [run.object, message ?? (ready ? undefined : `it is ${phase}`)];
    });
  }

  /**
   * How the start of this generation of the object turned out, or how it stands after 30 s.
   * Undefined if it is suspended, gone or run elsewhere, or if the supervisor has stopped.
   */
  async settled({ metadata }: T): Promise<RunState<I> | undefined> {
    const { store, clock } = this.#runtime;
    let late = false;
    let wake = () => {};
    const onChange = () => wake();
    this.#changes.on('change', onChange);
    const cancel = clock.after(SETTLE_TIMEOUT, () => {
      late = true;
      wake();
    });
    try {
      while (!this.#stopped) {
        const changed = new Promise<void>((resolve) => (wake = resolve));
        // The cache cannot tell an object that has gone from one that it has yet to see.
        const stored = await store.get(this.service.kind, metadata);
        if (stored?.metadata.uid !== metadata.uid || stored.spec.suspend) break;
        const isReporter = isOurs(this.#runtime, stored);
        if (!isReporter && !this.service.everywhere) break;
        const run = this.#runs.get(keyText(metadata));
        if (late) return run?.state ?? { phase: 'Starting' };
        if (run && isSettled(this.service, run, stored) && (!isReporter || isReported(run, stored)))
          return run.state;
        await changed;
      }
      return undefined;
    } finally {
      cancel();
      this.#changes.off('change', onChange);
    }
  }

  /** Resolves once a deleted object has gone, or after a few seconds if something still holds it. */
  async removed({ metadata }: T): Promise<void> {
    const { cache } = this.#controller;
    await cache.until(() => cache.get(metadata)?.metadata.uid !== metadata.uid, 5 * SECOND);
  }

  /** Resolves once the object's status passes the test, or after 30 s. */
  async until({ metadata }: { metadata: Key }, test: (status: T['status']) => boolean): Promise<void> {
    const { cache } = this.#controller;
    const passes = (object?: T) => !object || test(object.status);
    await cache.until(() => passes(cache.get(metadata)), SETTLE_TIMEOUT);
  }

  async #reconcile(object: T): Promise<Result> {
    const { metadata } = object;
    const earlier = this.#runs.get(keyText(metadata));
    const next = metadata.deletionTimestamp ? this.#drain(object, earlier) : WAIT;
    if (next === 'drained') return this.#stopRun(metadata);
    const run = await this.#runFor(object).catch(async (error: unknown) => {
      await this.#report(object, earlier);
      throw error;
    });
    if (run?.state.phase === 'Ready') await run.state.instance.adjust?.(object);
    await this.#report(object, run);
    return next;
  }

  async #standBy(object: T): Promise<void> {
    await (this.service.everywhere ? this.#runFor(object) : this.#stopRun(object.metadata));
    this.#changes.emit('change');
  }

  /** The run of this generation, unless it is suspended. Throws if an earlier one will not stop. */
  async #runFor(object: T): Promise<Run<T, I> | undefined> {
    const { metadata, spec } = object;
    const earlier = this.#runs.get(keyText(metadata));
    if (earlier && isCurrent(this.service, earlier, object)) return earlier;
    await this.#stopRun(metadata);
    // Only a running service can drain, so deletion overrides suspension.
    if (spec.suspend && !metadata.deletionTimestamp) return undefined;
    // The status may not hold the port yet.
    const port = (earlier?.object.metadata.uid === metadata.uid && earlier.port) || object.status.port;
    return this.#startRun({ ...object, status: { ...object.status, port } });
  }

  async #report(object: T, run: Run<T, I> | undefined): Promise<void> {
    await this.#controller.setStatus(object, statusOf(object, run, this.#runtime.clock.now()) as never);
  }

  #drain(object: T, run: Run<T, I> | undefined): 'drained' | Result {
    if (!this.service.finalizer) return 'drained';
    // A duplicate can never start, and its rival has the work.
    if (this.service.single && this.#activeBeside(object.metadata)) return 'drained';
    if (run?.state.phase !== 'Ready') return WAIT;
    return this.#drains.advance(object, run.state.instance, () => this.#controller.wake(object.metadata));
  }

  #startRun(object: T): Run<T, I> {
    const { kind, metadata } = object;
    const { namespace, name } = metadata;
    const log = this.#runtime.log.child({ component: `${kind.toLowerCase()}/${name}` });
    const host: RunHost = {
      runtime: { ...this.#runtime, log },
      dir: join(this.#shared.dir, namespace, `${kind}-${name}`),
      secrets: this.#shared.vault.workspace(namespace),
      endpoint: (other, name, ...rest) => this.#peer(other.kind).#endpoint({ namespace, name }, ...rest),
      onMove: (other, name, ...rest) => this.#peer(other.kind).#onMove({ namespace, name }, ...rest),
      siteOf: (other, name) => currentSite(() => this.#peer(other).#site({ namespace, name })),
      exposure: () => this.#shared.exposures?.of(kind, metadata),
      rival: () => (this.service.single ? this.#activeBeside(metadata) : undefined),
      onChange: () => {
        this.#controller.wake(metadata);
        this.#changes.emit('change');
      },
    };
    const run = new Run(this.service, object, host);
    this.#runs.set(keyText(metadata), run);
    return run;
  }

  #activeBeside({ namespace, name }: Key): string | undefined {
    const active = [...this.#runs.values()].filter((run) => run.active);
    return active
      .map(({ object }) => object.metadata)
      .find((other) => other.namespace === namespace && other.name !== name)?.name;
  }

  async #stopRun(key: Key): Promise<void> {
    await this.#runs.get(keyText(key))?.stop();
    this.#runs.delete(keyText(key));
  }

  #peer(kind: string): Supervisor {
    const peer = this.#shared.peers.get(kind);
    if (!peer) throw new Error(`nothing runs the kind ${kind}`);
    return peer;
  }

  #site(key: Key): Site {
    const state = this.#runs.get(keyText(key))?.state;
    const site = state?.phase === 'Ready' && state.instance.site;
    return site || unavailable(`the ${this.service.kind.kind} is not running`);
  }

  /** Undefined until it is ready. Of one that another replica runs, only the status tells. */
  #urlOf(key: Key): string | undefined {
    const object = this.#controller.cache.get(key);
    if (object && !isOurs(this.#runtime, object)) return object.status.endpoint;
    const state = this.#runs.get(keyText(key))?.state;
    return state?.phase === 'Ready' ? state.url : undefined;
  }

  #onMove(key: Key, url: string, signal: AbortSignal, moved: () => void): void {
    if (signal.aborted) return;
    const forget = () => this.#changes.off('change', check);
    const check = () => {
      if ((this.#urlOf(key) ?? url) === url) return;
      forget();
      moved();
    };
    this.#changes.on('change', check);
    signal.addEventListener('abort', forget);
  }

  async #endpoint(key: Key, signal: AbortSignal, onWait: () => void): Promise<string> {
    for (;;) {
      const url = this.#urlOf(key);
      if (url !== undefined) return url;
      const changed = once(this.#changes, 'change', { signal });
      onWait();
      await changed;
    }
  }
}

/** Deletion raises the generation too. It restarts a service that has failed, but not one that can drain. */
function isCurrent<T extends Component, I extends Instance>(
  { adjustable = [] }: Service<T, I>,
  run: Run<T, I>,
  { metadata, spec }: T,
): boolean {
  const started = run.object;
  if (run.stopping || run.outdated || started.metadata.uid !== metadata.uid) return false;
  if (run.state.phase === 'Failed' && started.metadata.deletionTimestamp !== metadata.deletionTimestamp)
    return false;
  const masks = run.state.phase === 'Ready' ? adjustable.map((field) => [field, undefined]) : [];
  const fixed = (whole: object) => ({ ...whole, ...Object.fromEntries(masks) });
  return isDeepStrictEqual(fixed(started.spec), fixed(spec));
}

function isSettled<T extends Component, I extends Instance>(
  service: Service<T, I>,
  run: Run<T, I>,
  stored: T,
): boolean {
  return isCurrent(service, run, stored) && (run.state.phase !== 'Starting' || !!run.state.waitingFor);
}

/** Callers go on to read the status, so that has to say the same as the run. */
function isReported<T extends Component, I extends Instance>(run: Run<T, I>, stored: T): boolean {
  const { status, metadata } = stored;
  if (status.observedGeneration !== metadata.generation) return false;
  const { phase, message, endpoint } = statusOf(stored, run, 0);
  return status.phase === phase && status.message === message && status.endpoint === endpoint;
}

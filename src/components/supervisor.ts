import { EventEmitter, once } from 'node:events';
import { join } from 'node:path';
import { Controller, type Result, WAIT } from '../control/controller.ts';
import type { Runtime } from '../control/runtime.ts';
import { SECOND } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import type { Component } from '../kinds/component.ts';
import { type Key, keyText } from '../kinds/kind.ts';
import { Run, type RunHost, type RunState } from './run.ts';
import type { Instance, Service } from './service.ts';
import { statusOf } from './status.ts';

/** Keeps one service running for each object of a kind, and reports on it in the object's status. */
export class Supervisor<T extends Component = Component, I extends Instance = Instance> {
  readonly service: Service<T, I>;
  readonly #runtime: Runtime;
  readonly #dir: string;
  readonly #peers: Map<string, Supervisor>;
  readonly #controller: Controller<T>;
  readonly #runs = new Map<string, Run<T, I>>();
  readonly #drains = new WeakMap<I, 'draining' | 'drained'>();
  readonly #changes = new EventEmitter().setMaxListeners(0);

  /** Services find each other through `peers`, which all supervisors share. */
  constructor(runtime: Runtime, service: Service<T, I>, dir: string, peers: Map<string, Supervisor>) {
    this.service = service;
    this.#runtime = runtime;
    this.#dir = dir;
    this.#peers = peers.set(service.kind.kind, this as unknown as Supervisor);
    this.#controller = new Controller(runtime, service.kind, {
      name: 'components',
      workers: 8,
      finalizer: service.finalizer,
      reconcile: (object) => this.#reconcile(object),
      removed: (key) => this.#stopRun(key),
    });
    this.#controller.cache.listen(() => this.#changes.emit('change'));
  }

  start(): Promise<void> {
    return this.#controller.start();
  }

  async stop(): Promise<void> {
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

  /** How the start of this generation of the object turned out. Undefined if it is suspended, or gone. */
  async settled({ metadata }: T): Promise<RunState<I> | undefined> {
    for (let seen = false; ; await once(this.#changes, 'change')) {
      const stored = this.#controller.cache.get(metadata);
      if (stored?.metadata.uid !== metadata.uid) {
        if (seen) return undefined;
        continue;
      }
      seen = true;
      if (stored.metadata.generation < metadata.generation) continue;
      if (stored.spec.suspend) return undefined;
      const run = this.#runs.get(keyText(metadata));
      // Callers go on to read the status, so that has to say the same.
      if (!run || !isCurrent(run.object, stored) || stored.status.phase !== run.state.phase) continue;
      if (stored.status.observedGeneration !== stored.metadata.generation) continue;
      if (run.state.phase !== 'Starting' || run.state.waitingFor) return run.state;
    }
  }

  /** Resolves once a deleted object has gone, or after a few seconds if something still holds it. */
  async removed({ metadata }: T): Promise<void> {
    const { cache } = this.#controller;
    await cache.until(() => cache.get(metadata)?.metadata.uid !== metadata.uid, 5 * SECOND);
  }

  async #reconcile(object: T): Promise<Result> {
    const { metadata, spec } = object;
    let run = this.#runs.get(keyText(metadata));
    if (metadata.deletionTimestamp && this.#mayGo(run)) return this.#stopRun(metadata);
    if (run && !isCurrent(run.object, object)) {
      await this.#stopRun(metadata);
      run = undefined;
    }
    if (!run && !spec.suspend) run = this.#startRun(object);
    await this.#controller.setStatus(object, statusOf(object, run, this.#runtime.clock.now()) as never);
    return WAIT;
  }

  #mayGo(run: Run<T, I> | undefined): boolean {
    if (!this.service.finalizer) return true;
    if (run?.state.phase !== 'Ready') return false;
    const { instance } = run.state;
    if (!this.#drains.has(instance)) {
      this.#drains.set(instance, 'draining');
      void (instance.drain?.() ?? Promise.resolve()).then(
        () => {
          this.#drains.set(instance, 'drained');
          this.#controller.wake(run.object.metadata);
        },
        (error: unknown) => this.#runtime.log.warn({ error: messageOf(error) }, 'drain failed'),
      );
    }
    return this.#drains.get(instance) === 'drained';
  }

  #startRun(object: T): Run<T, I> {
    const { kind, metadata } = object;
    const { namespace, name } = metadata;
    const log = this.#runtime.log.child({ component: `${kind.toLowerCase()}/${name}` });
    const host: RunHost = {
      runtime: { ...this.#runtime, log },
      dir: join(this.#dir, namespace, `${kind}-${name}`),
      endpoint: (other, name, signal, onWait) => {
        const peer = this.#peers.get(other.kind);
        if (!peer) throw new Error(`nothing runs the kind ${other.kind}`);
        return peer.#endpoint({ namespace, name }, signal, onWait);
      },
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
    const active = [...this.#runs.values()].filter(({ state }) => state.phase !== 'Failed');
    return active
      .map(({ object }) => object.metadata)
      .find((other) => other.namespace === namespace && other.name !== name)?.name;
  }

  async #stopRun(key: Key): Promise<void> {
    await this.#runs.get(keyText(key))?.stop();
    this.#runs.delete(keyText(key));
  }

  async #endpoint(key: Key, signal: AbortSignal, onWait: () => void): Promise<string> {
    for (;;) {
      const state = this.#runs.get(keyText(key))?.state;
      if (state?.phase === 'Ready') return state.url;
      const changed = once(this.#changes, 'change', { signal });
      onWait();
      await changed;
    }
  }
}

/** Deletion raises the generation too, but must not restart a service that is draining. */
function isCurrent(started: Component, object: Component): boolean {
  return (
    started.metadata.uid === object.metadata.uid &&
    JSON.stringify(started.spec) === JSON.stringify(object.spec)
  );
}

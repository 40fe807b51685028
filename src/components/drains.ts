import { recordWarning } from '../control/events.ts';
import type { Runtime } from '../control/runtime.ts';
import { backoff, SECOND } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import type { Component } from '../kinds/component.ts';
import type { Instance } from './service.ts';

interface Drain {
  /** When to try next, unless it is being tried now or is done. */
  state: 'draining' | 'drained' | { at: number };
  failures: number;
}

/** The drains under way, each of which outlasts the pass that began it. */
export class Drains {
  readonly #runtime: Runtime;
  readonly #drains = new WeakMap<Instance, Drain>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  /** Begins a try if one is due, and calls `onEnd` after it. Says that the drain is done, or how long to wait. */
  advance(object: Component, instance: Instance, onEnd: () => void): 'drained' | { after?: number } {
    const drain = this.#drains.get(instance) ?? { state: { at: 0 }, failures: 0 };
    this.#drains.set(instance, drain);
    if (drain.state === 'drained') return 'drained';
    if (drain.state === 'draining') return {};
    const after = drain.state.at - this.#runtime.clock.now();
    if (after > 0) return { after };
    void this.#try(object, instance, drain).then(onEnd);
    return {};
  }

  async #try(object: Component, instance: Instance, drain: Drain): Promise<void> {
    drain.state = 'draining';
    try {
      await instance.drain?.();
      drain.state = 'drained';
    } catch (error) {
      drain.state = { at: this.#runtime.clock.now() + backoff(drain.failures++, SECOND, 30 * SECOND) };
      await recordWarning(this.#runtime, object, 'DrainFailed', messageOf(error));
    }
  }
}

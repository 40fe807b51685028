import { type Clock, delay, SECOND } from '../../host/clock.ts';
import { CONTROL_PLANE_PROGRAMS, ensureProgram, locateProgram } from '../../host/install/ensure.ts';
import type { PlaneProgram } from './configuration.ts';

/** Finds a control plane's programs. An install goes on in the background, so that it holds up no stop or deletion. */
export class Programs {
  readonly #clock: Clock;
  readonly #abandoned = new AbortController();
  #install: Promise<unknown> | undefined;
  progress = 'installing Kubernetes';

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Undefined while it is being installed. Throws if the install has failed, and the next call begins another. */
  async find(name: PlaneProgram): Promise<string | undefined> {
    const found = locateProgram(name);
    if (found) return found;
    this.#install ??= this.#installAll();
    const ended = this.#install.finally(() => (this.#install = undefined));
    await Promise.race([ended, delay(this.#clock, SECOND, this.#abandoned.signal)]);
    return locateProgram(name);
  }

  abandon(): void {
    this.#abandoned.abort();
  }

  #installAll(): Promise<unknown> {
    const waiter = { signal: this.#abandoned.signal, onProgress: (step: string) => (this.progress = step) };
    return Promise.all(CONTROL_PLANE_PROGRAMS.map((name) => ensureProgram(name, waiter)));
  }
}

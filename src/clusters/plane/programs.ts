import { type Clock, delay, SECOND } from '../../host/clock.ts';
import {
  CONTROL_PLANE_PROGRAMS,
  ensureProgram,
  locateProgram,
  type Program,
} from '../../host/install/ensure.ts';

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
  async find(name: Program): Promise<string | undefined> {
    const found = locateProgram(name);
    if (found) return found;
    this.#install ??= this.#installAll(name);
    const ended = this.#install.finally(() => (this.#install = undefined));
    await Promise.race([ended, delay(this.#clock, SECOND, this.#abandoned.signal)]);
    return locateProgram(name);
  }

  abandon(): void {
    this.#abandoned.abort();
  }

  #installAll(wanted: Program): Promise<unknown> {
    const waiter = { signal: this.#abandoned.signal, onProgress: (step: string) => (this.progress = step) };
    return Promise.all([...CONTROL_PLANE_PROGRAMS, wanted].map((name) => ensureProgram(name, waiter)));
  }
}

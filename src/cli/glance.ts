import { Api, type Call } from '../client/api.ts';
import { SECOND } from '../host/clock.ts';

const PATIENCE = 2 * SECOND;

/** For hints, which are worth neither the start of a daemon nor a long wait for one. */
export class Glance extends Api {
  readonly #deadline = AbortSignal.timeout(PATIENCE);

  override json<T>(path: string, call: Call = {}): Promise<T> {
    return super.json(path, { ...call, passive: true, signal: this.#deadline });
  }
}

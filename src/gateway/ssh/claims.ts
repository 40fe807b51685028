import type { Clock } from '../../host/clock.ts';
import { Lru } from '../../host/lru.ts';
import { listSshKeys } from '../../market/ssh-keys.ts';
import type { Gateway } from '../context.ts';

/** The fingerprints of the keys in members' repos. */
export class Claims {
  readonly #clock: Clock;
  readonly #reads = new Lru<{ at: number; fingerprints: Promise<string[]> }>(1024);

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** From a read that began less than `maxAge` ms ago. By default, from a new one. */
  of({ network: { repos } }: Gateway, did: string, maxAge = 0): Promise<string[]> {
    const [at, last] = [this.#clock.now(), this.#reads.get(did)];
    if (last && at >= last.at && at - last.at < maxAge) return last.fingerprints;
    const fingerprints = listSshKeys({ did, repos }).then((keys) => keys.map((key) => key.fingerprint));
    this.#reads.set(did, { at, fingerprints });
    return fingerprints;
  }
}

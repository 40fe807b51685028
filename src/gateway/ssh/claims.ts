import type { Clock } from '../../host/clock.ts';
import { Lru } from '../../host/lru.ts';
import { Turns } from '../../host/turns.ts';
import { listSshKeys } from '../../market/ssh-keys.ts';
import type { Gateway } from '../context.ts';

interface Read {
  /** Absent while it waits for the one before it. */
  beganAt?: number;
  fingerprints: Promise<string[]>;
}

/**
 * The fingerprints of the keys in members' repos. Any stranger can cause a read, and members share their PDS's
 * rate limit, so each repo has one read under way, and one more waiting for all who have asked since.
 */
export class Claims {
  readonly #clock: Clock;
  readonly #reads = new Lru<Read>(1024);
  readonly #turns = new Turns();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** From a read that began less than `maxAge` ms ago. By default, from one that has yet to begin. */
  of({ network: { repos } }: Gateway, did: string, maxAge = 0): Promise<string[]> {
    const [now, last] = [this.#clock.now(), this.#reads.get(did)];
    if (last && (last.beganAt === undefined || (now >= last.beganAt && now - last.beganAt < maxAge)))
      return last.fingerprints;
    const read: Read = {
      fingerprints: this.#turns.take(did, async () => {
        read.beganAt = this.#clock.now();
        return (await listSshKeys({ did, repos })).map((key) => key.fingerprint);
      }),
    };
    this.#reads.set(did, read);
    return read.fingerprints;
  }
}

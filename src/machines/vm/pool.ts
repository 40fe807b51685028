import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { rmdir } from 'node:fs/promises';
import { join } from 'node:path';
import { backoff, delay, MINUTE, SECOND, systemClock } from '../../host/clock.ts';
import type { Driver, Shape } from '../driver.ts';
import { rehearse, wake } from './agent-calls.ts';

/** Lets the login that follows a rental have the CPUs. */
const REFILL_DELAY = 2 * SECOND;

type Spares = Pick<Driver, 'start' | 'connect' | 'destroy' | 'list'>;

/** Clones that nobody has been given yet. They are not adopted: whatever an earlier daemon left is destroyed. */
export class WarmPool {
  readonly #dir: string;
  readonly #spares: Spares;
  readonly #closing = new AbortController();
  #wanted: { count: number; shape: Shape } | undefined;
  #ready: { id: string; key: string }[] = [];
  #opened: Promise<void> | undefined;
  #work = Promise.resolve();

  /** `spares` runs machines in `dir`. */
  constructor(dir: string, spares: Spares) {
    this.#dir = dir;
    this.#spares = spares;
  }

  /** Destroys what an earlier daemon left, once. Never rejects. */
  open(): Promise<void> {
    return (this.#opened ??= this.#inTurn(() => this.#clear()));
  }

  keep(count: number, shape: Shape): void {
    void this.open();
    this.#wanted = { count, shape };
    void this.#inTurn(() => this.#fill());
  }

  /** The id of a machine of this shape, which is then the caller's. */
  take(shape: Shape): string | undefined {
    const spare = this.#ready.find(({ key }) => key === keyOf(shape));
    if (!spare) return undefined;
    this.#ready = this.#ready.filter((other) => other !== spare);
    void delay(systemClock, REFILL_DELAY, this.#closing.signal).then(() => this.#inTurn(() => this.#fill()));
    return spare.id;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#ready = [];
    await this.#inTurn(() => this.#clear());
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    return (this.#work = this.#work.then(work));
  }

  /** One at a time. A failure is not ours to report: the next rental meets it too. */
  async #fill(): Promise<void> {
    const { signal } = this.#closing;
    for (let failures = 0; this.#wanted && !signal.aborted;) {
      const { count, shape } = this.#wanted;
      const key = keyOf(shape);
      const surplus = this.#ready.find((spare, index) => spare.key !== key || index >= count);
      if (!surplus && this.#ready.length === count) return;
      const id = surplus?.id ?? randomUUID();
      this.#ready = this.#ready.filter((spare) => spare !== surplus);
      try {
        if (surplus) await this.#spares.destroy(id);
        else {
          await this.#spares.start({ ...shape, id, hostname: 'guest' });
          await rehearse(await this.#spares.connect(id));
          await wake(await this.#spares.connect(id), 'guest');
          if (!signal.aborted) this.#ready.push({ id, key });
          // For whoever looks at the pool from outside.
          writeFileSync(join(this.#dir, id, 'ready'), '');
        }
      } catch {
        await this.#spares.destroy(id).catch(() => {});
        await delay(systemClock, backoff(failures++, SECOND, 5 * MINUTE), signal);
      }
    }
  }

  async #clear(): Promise<void> {
    const ids = await this.#spares.list().catch(() => []);
    await Promise.allSettled(ids.map((id) => this.#spares.destroy(id)));
    await rmdir(this.#dir).catch(() => {});
  }
}

/** The fence is set again for each renter, so it is no part of this. */
function keyOf({ cpus, memBytes, diskBytes, flavor }: Shape): string {
  return [cpus, memBytes, diskBytes, flavor].join(' ');
}

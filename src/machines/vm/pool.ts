import { randomUUID } from 'node:crypto';
import { rmdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { backoff, delay, MINUTE, SECOND, systemClock } from '../../host/clock.ts';
import { bytesOf, DEFAULT_SIZE } from '../../kinds/quantity.ts';
import type { Driver, MachineSpec } from '../driver.ts';
import { rehearse, wake } from './agent-calls.ts';

/** Lets the login that follows a rental have the CPUs. */
const REFILL_DELAY = 2 * SECOND;

const SHAPE = {
  cpus: DEFAULT_SIZE.cpus,
  memBytes: bytesOf(DEFAULT_SIZE.mem),
  diskBytes: bytesOf(DEFAULT_SIZE.disk),
};

type Spares = Pick<Driver, 'start' | 'connect' | 'destroy' | 'list'> & Required<Pick<Driver, 'prepare'>>;

/** A machine of the default size, that nobody has rented. */
export function spareSpec(): MachineSpec {
  return { ...SHAPE, id: randomUUID(), hostname: 'guest' };
}

/** Clones that nobody has been given yet. They are not adopted: whatever an earlier daemon left is destroyed. */
export class WarmPool {
  readonly #dir: string;
  readonly #spares: Spares;
  readonly #closing = new AbortController();
  readonly #ready: string[] = [];
  #wanted = 0;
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

  keep(count: number): void {
    this.#wanted = count;
    void this.open().then(() => this.#inTurn(() => this.#fill()));
  }

  /** The id of a machine that fits, which is then the caller's. */
  take({ cpus, memBytes, diskBytes, flavor }: MachineSpec): string | undefined {
    const fits =
      !flavor && cpus === SHAPE.cpus && memBytes === SHAPE.memBytes && diskBytes === SHAPE.diskBytes;
    const id = fits ? this.#ready.shift() : undefined;
    if (id) void delay(systemClock, REFILL_DELAY, this.#closing.signal).then(() => this.keep(this.#wanted));
    return id;
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#inTurn(() => this.#clear());
  }

  /** Removes the pool's folder if it is empty, in one step, so that it cannot go while a machine's is being made. */
  tidy(): void {
    try {
      rmdirSync(this.#dir);
    } catch {
      // It is in use, or was never made.
    }
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    return (this.#work = this.#work.then(work));
  }

  /** One at a time. A failure is not ours to report: the next rental meets it too. */
  async #fill(): Promise<void> {
    const { signal } = this.#closing;
    for (let failures = 0; !signal.aborted && this.#ready.length < this.#wanted;) {
      const spec = spareSpec();
      try {
        await this.#add(spec);
      } catch {
        await this.#spares.destroy(spec.id).catch(() => {});
        await delay(systemClock, backoff(failures++, SECOND, 5 * MINUTE), signal);
      }
    }
    await Promise.allSettled(this.#ready.splice(this.#wanted).map((id) => this.#spares.destroy(id)));
  }

  /** An emulator starts each clone with no code translated, so each rehearses for itself. */
  async #add(spec: MachineSpec): Promise<void> {
    // This can take minutes, and unlike `start` it can be given up.
    await this.#spares.prepare(undefined, { signal: this.#closing.signal });
    await this.#spares.start(spec);
    await rehearse(await this.#spares.connect(spec.id));
    await wake(await this.#spares.connect(spec.id), spec.hostname);
    // For whoever looks at the pool from outside.
    writeFileSync(join(this.#dir, spec.id, 'warm'), '');
    this.#ready.push(spec.id);
  }

  async #clear(): Promise<void> {
    this.#ready.length = 0;
    const ids = await this.#spares.list().catch(() => []);
    await Promise.allSettled(ids.map((id) => this.#spares.destroy(id)));
    this.tidy();
  }
}

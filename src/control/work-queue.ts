import { backoff, type Clock, MINUTE } from '../host/clock.ts';

const FIRST_RETRY = 500;
const LONGEST_RETRY = 5 * MINUTE;

/** Does the work for one key. Resolves to the delay before the key is due again, if it is. */
type Work = (key: string) => Promise<number | undefined>;

export interface Load {
  waiting: number;
  running: number;
  /** Keys whose last work failed, and which wait to be tried again. */
  failing: number;
  /** The work that has been under way for longest. */
  longest?: { key: string; since: number };
}

/** Runs work for keys: never two at once for one key, and once more for a key added in the meantime. */
export class WorkQueue {
  readonly #clock: Clock;
  readonly #workers: number;
  readonly #work: Work;
  readonly #due = new Set<string>();
  readonly #running = new Map<string, { since: number; done: Promise<void> }>();
  readonly #timers = new Map<string, () => void>();
  readonly #failures = new Map<string, number>();
  #state: 'new' | 'open' | 'closed' = 'new';

  constructor(clock: Clock, workers: number, work: Work) {
    this.#clock = clock;
    this.#workers = workers;
    this.#work = work;
  }

  add(key: string): void {
    this.#due.add(key);
    // Not at once, so that whoever added it, and their fellow listeners, finish first.
    queueMicrotask(() => this.#dispatch());
  }

  load(): Load {
    const [first] = this.#running;
    const longest = first && { key: first[0], since: first[1].since };
    return { waiting: this.#due.size, running: this.#running.size, failing: this.#failures.size, longest };
  }

  open(): void {
    if (this.#state === 'new') this.#state = 'open';
    this.#dispatch();
  }

  /** Starts nothing more, and resolves when the work under way has ended. */
  async close(): Promise<void> {
    this.#state = 'closed';
    for (const cancel of this.#timers.values()) cancel();
    await Promise.all([...this.#running.values()].map(({ done }) => done));
  }

  #dispatch(): void {
    for (const key of this.#due) {
      if (this.#state !== 'open' || this.#running.size >= this.#workers) return;
      if (this.#running.has(key)) continue;
      this.#due.delete(key);
      this.#running.set(key, { since: this.#clock.now(), done: this.#run(key) });
    }
  }

  async #run(key: string): Promise<void> {
    this.#timers.get(key)?.();
    this.#timers.delete(key);
    const failures = this.#failures.get(key) ?? 0;
    this.#failures.delete(key);
    const after = await this.#work(key).catch(() => {
      this.#failures.set(key, failures + 1);
      return backoff(failures, FIRST_RETRY, LONGEST_RETRY);
    });
    this.#running.delete(key);
    if (after !== undefined && this.#state === 'open') {
      // On the next turn, so that work which is always due cannot starve the event loop.
      if (after <= 0) setImmediate(() => this.add(key));
      else
        this.#timers.set(
          key,
          this.#clock.after(after, () => this.add(key)),
        );
    }
    this.#dispatch();
  }
}

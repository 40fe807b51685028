import type { Clock } from './clock.ts';
import { Lru } from './lru.ts';

/** How much each of many callers may do: `amount` at once, which comes back evenly over `period` ms. It sets no timers. */
export class Allowance {
  readonly #clock: Clock;
  readonly #amount: number;
  readonly #period: number;
  readonly #used = new Lru<{ amount: number; at: number }>(4096);

  constructor(clock: Clock, amount: number, period: number) {
    this.#clock = clock;
    this.#amount = amount;
    this.#period = period;
  }

  /** The milliseconds until `key` can afford `cost`. A cost over the whole amount needs the whole amount. */
  wait(key: string, cost = 1): number {
    const lacking = this.#usedBy(key) + Math.min(cost, this.#amount) - this.#amount;
    return Math.max(0, Math.ceil((lacking * this.#period) / this.#amount));
  }

  /** Spends `cost` and returns 0, or spends nothing and returns the wait. */
  take(key: string, cost = 1): number {
    const wait = this.wait(key, cost);
    if (wait === 0) this.#used.set(key, { amount: this.#usedBy(key) + cost, at: this.#clock.now() });
    return wait;
  }

  #usedBy(key: string): number {
    const used = this.#used.get(key);
    if (!used) return 0;
    const elapsed = Math.max(0, this.#clock.now() - used.at);
    return Math.max(0, used.amount - (elapsed * this.#amount) / this.#period);
  }
}

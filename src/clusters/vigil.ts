import { type Clock, SECOND } from '../host/clock.ts';

const TICK = 30 * SECOND;
const LONGEST_GAP = 2 * TICK;

/** Knows since when this process has been awake. While the host sleeps, timers stand still and the wall clock does not. */
export class Vigil {
  readonly #clock: Clock;
  #since: number;
  #lastSeen: number;
  #cancel = () => {};

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#since = this.#lastSeen = clock.now();
  }

  get since(): number {
    this.#look();
    return this.#since;
  }

  start(): void {
    this.#look();
    this.#cancel = this.#clock.after(TICK, () => this.start());
  }

  stop(): void {
    this.#cancel();
  }

  #look(): void {
    const now = this.#clock.now();
    if (Math.abs(now - this.#lastSeen) > LONGEST_GAP) this.#since = now;
    this.#lastSeen = now;
  }
}

import { setImmediate as turn } from 'node:timers/promises';

/** A clock that moves only when told to. */
export class FakeClock {
  #now;
  #timers = new Set<{ at: number; callback: () => void }>();

  constructor(now = Date.now()) {
    this.#now = now;
  }

  now() {
    return this.#now;
  }

  after(ms, callback) {
    const timer = { at: this.#now + Math.max(0, ms), callback };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** How far off each pending timer is, soonest first. */
  get pending() {
    return [...this.#timers].map((timer) => timer.at - this.#now).toSorted((a, b) => a - b);
  }

  /** As when the host sleeps: the wall clock moves on, and no timer comes any nearer. */
  sleep(ms) {
    this.#now += ms;
    for (const timer of this.#timers) timer.at += ms;
  }

  /** Fires each timer that falls due, in order, with a turn of the event loop after each. */
  async advance(ms) {
    const end = this.#now + ms;
    for (;;) {
      const [next] = [...this.#timers].filter((timer) => timer.at <= end).toSorted((a, b) => a.at - b.at);
      if (!next) break;
      this.#timers.delete(next);
      this.#now = next.at;
      next.callback();
      await turn();
    }
    this.#now = end;
  }
}

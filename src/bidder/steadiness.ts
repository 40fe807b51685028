import { type Clock, SECOND } from '../host/clock.ts';

const GLANCE = 2 * SECOND;
/** A glance that is later than this shows a sleep, a freeze or a jump of the clock. */
const LONGEST_GAP = 2 * GLANCE;

/** Since when this process has been there for its renters without a break. */
export class Steadiness {
  readonly #clock: Clock;
  readonly #isCutOff: () => boolean;
  #since: number;
  #glancedAt: number;

  constructor(clock: Clock, isCutOff: () => boolean, signal: AbortSignal) {
    this.#clock = clock;
    this.#isCutOff = isCutOff;
    this.#since = this.#glancedAt = clock.now();
    const glance = () => {
      this.since();
      cancel = clock.after(GLANCE, glance);
    };
    let cancel = clock.after(GLANCE, glance);
    signal.addEventListener('abort', () => cancel());
  }

  /** It looks at the clock itself, since after a sleep its caller may be woken before its own timer is. */
  since(): number {
    const now = this.#clock.now();
    const gap = now - this.#glancedAt;
    if (gap < 0 || gap > LONGEST_GAP || this.#isCutOff()) this.#since = now;
    this.#glancedAt = now;
    return this.#since;
  }

  interrupt(): void {
    this.#since = this.#clock.now();
  }
}

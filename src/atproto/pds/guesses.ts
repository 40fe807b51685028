import type { Context } from 'hono';
import { Allowance } from '../../host/allowance.ts';
import { type Clock, MINUTE } from '../../host/clock.ts';
import { hasReason } from '../../host/errors.ts';
import { refuseFor, strangerOf } from '../limits.ts';

const WRONG_PER_MINUTE = 10;

/** Rations wrong passwords and codes. They count by address, so that nobody can lock another host out. */
export class Guesses {
  readonly #wrong: Allowance;

  constructor(clock: Clock) {
    this.#wrong = new Allowance(clock, WRONG_PER_MINUTE, MINUTE);
  }

  /** `target` is what is guessed at. `check` does not wait, or a burst would be in before the first was counted. */
  limit<T>(c: Context, target: string, check: () => T): T {
    const key = `${strangerOf(c)} ${target}`;
    refuseFor(this.#wrong.wait(key), 'failed attempts');
    try {
      return check();
    } catch (error) {
      if (hasReason(error, 'AuthenticationRequired', 'InvalidInviteCode')) this.#wrong.take(key);
      throw error;
    }
  }
}

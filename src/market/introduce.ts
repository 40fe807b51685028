import { backoff, delay, MINUTE, SECOND } from '../host/clock.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import type { Explanation } from '../kinds/fields.ts';
import type { Party } from './party.ts';

/** How long a start waits for a PDS that does not answer. */
const GRACE = 2 * SECOND;

/**
 * What a party publishes as it starts. A party whose PDS is down, or whose sign-in has lapsed, starts all the same, since it
 * has machines to look after. It goes on trying, and says what is wrong.
 */
export class Introduction {
  readonly #party: Party;
  #made = false;
  #failure: unknown;

  constructor(party: Party) {
    this.#party = party;
  }

  /** Until then, peers may not know the party's key. */
  get made(): boolean {
    return this.#made;
  }

  /** Resolves after the first attempt, or a short wait. `changed` is called whenever `trouble` may have. */
  async make(publish: () => Promise<unknown>, signal: AbortSignal, changed = () => {}): Promise<void> {
    const { clock, account } = this.#party;
    let pause = new AbortController();
    const unlisten = account.session.listen(() => {
      if (!account.obstacle()) pause.abort();
      changed();
    });
    signal.addEventListener('abort', () => {
      unlisten();
      pause.abort();
    });
    const tried = new AbortController();
    const persist = async () => {
      for (let attempt = 0; !signal.aborted && !this.#made; attempt++) {
        pause = new AbortController();
        await publish().then(
          () => (this.#made = true),
          (error: unknown) => (this.#failure = error),
        );
        if (signal.aborted) break;
        if (tried.signal.aborted) changed();
        tried.abort();
        if (!this.#made) await delay(clock, backoff(attempt, SECOND, MINUTE), pause.signal);
      }
    };
    void persist();
    await delay(clock, GRACE, tried.signal);
    tried.abort();
  }

  /** Why the party cannot publish, if that is known. */
  trouble(): Explanation | undefined {
    const obstacle = this.#party.account.obstacle();
    if (obstacle) return { reason: obstacle.reason, message: obstacle.message, next: obstacle.next };
    if (this.#made) return undefined;
    const failure = this.#failure;
    return {
      reason: 'NotPublished',
      message: `it cannot publish to its repo yet: ${failure ? messageOf(failure) : 'its PDS has not answered'}`,
      next: (failure instanceof TenderError && failure.next) || 'It is being retried. See: tender whoami',
    };
  }
}

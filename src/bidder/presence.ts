import { delay, SECOND } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import { publishHeartbeat } from '../market/offering.ts';
import type { BidderOptions } from './context.ts';

/** How often the wall clock is looked at, since timers stand still while a laptop sleeps and heartbeats go stale. */
const GLANCE = 5 * SECOND;

/** A bidder's heartbeat, and whether it is heard: requesters see only what reaches its repo. */
export class Presence {
  readonly #options: BidderOptions;
  /** Why the last heartbeat or bid was not published, if it was not. */
  failure: string | undefined;

  constructor(options: BidderOptions) {
    this.#options = options;
  }

  /** Passes on the outcome of a write to the repo, and remembers it. */
  async noting<T>(write: Promise<T>): Promise<T> {
    try {
      const written = await write;
      this.failure = undefined;
      return written;
    } catch (error) {
      this.failure = messageOf(error);
      throw error;
    }
  }

  async beat(signal: AbortSignal): Promise<void> {
    const { party, object, runtime } = this.#options;
    const { clock, log } = runtime;
    const interval = object.spec.heartbeatIntervalSeconds * SECOND;
    for (let last = clock.now(); ;) {
      await delay(clock, Math.min(interval, GLANCE), signal);
      if (signal.aborted) return;
      if (Math.abs(clock.now() - last) < interval) continue;
      try {
        await this.noting(publishHeartbeat(party));
        last = clock.now();
      } catch (error) {
        log.warn({ error: messageOf(error) }, 'heartbeat failed');
      }
    }
  }
}

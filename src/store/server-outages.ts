import { backoff, type Clock, delay, SECOND } from '../host/clock.ts';
import { hasReason, Outage, type TenderError } from '../host/errors.ts';
import type { Log } from '../host/log.ts';

const FIRST_PROBE = SECOND / 2;
const LONGEST_PROBE = 8 * SECOND;

/** Failures that say nothing about the call, and that every other call would meet too. */
const AWAY = ['Unreachable', 'Unavailable', 'Unauthorized'];

/** While a server is away, one probe asks after it, with backoff, for all the work that waits. */
export class ServerOutages {
  readonly #probe: () => Promise<unknown>;
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #stop = new AbortController();
  #over: Promise<void> | undefined;

  constructor(probe: () => Promise<unknown>, clock: Clock, log: Log) {
    this.#probe = probe;
    this.#clock = clock;
    this.#log = log;
  }

  /** The error as an Outage, if it is one. */
  classify(error: TenderError): TenderError {
    if (!AWAY.includes(error.reason) || this.#stop.signal.aborted) return error;
    return new Outage(error, (this.#over ??= this.#wait(error)));
  }

  close(): void {
    this.#stop.abort();
  }

  async #wait({ message }: TenderError): Promise<void> {
    const { signal } = this.#stop;
    this.#log.warn({ error: message }, 'API server away');
    for (let probes = 0; ; probes++) {
      await delay(this.#clock, backoff(probes, FIRST_PROBE, LONGEST_PROBE), signal);
      if (signal.aborted) return;
      try {
        await this.#probe();
        break;
      } catch (error) {
        // A server that is starting denies everything until it has read its roles.
        if (!hasReason(error, 'Forbidden', ...AWAY)) break;
      }
    }
    this.#over = undefined;
    this.#log.info({}, 'API server back');
  }
}

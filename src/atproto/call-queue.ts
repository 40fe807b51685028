import { type Clock, SECOND, timestamp } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import type { HttpReply } from '../net/http.ts';
import { type Allowance, allowanceOf, merged, PRIORITIES, type Priority, waitFor } from './rate-limit.ts';

/** A longer wait is thrown, so that the caller can say why it waits. */
const LONGEST_QUEUEING = 3 * SECOND;
/** Few enough that they cannot use up the reserve before a reply tells of it. */
const MOST_AT_ONCE = 8;
const ATTEMPTS = 3;

export interface Call {
  host: string;
  priority: Priority;
  /** Servers limit writes apart from other calls. */
  meter: 'writes' | 'calls';
}

interface Waiter extends Call {
  go(): void;
  fail(error: Error): void;
}

/** Keeps calls to one server within the limits that it states. One that states none is not held back at all. */
export class CallQueue {
  readonly #clock: Clock;
  readonly #onChange: (() => void) | undefined;
  readonly #allowances = new Map<Call['meter'], Allowance>();
  readonly #alarms = new Map<Call['meter'], (() => void)[]>();
  #waiting: Waiter[] = [];
  #running = 0;
  #cancelTimer = () => {};

  /** `onChange` is called when ordinary calls begin to be refused, when they may queue again, and when they may go. */
  constructor(clock: Clock, onChange?: () => void) {
    this.#clock = clock;
    this.#onChange = onChange;
  }

  /** Throws `RateLimited` in place of a 429. */
  async run(call: Call, send: () => Promise<HttpReply>): Promise<HttpReply> {
    for (let attempt = 1; ; attempt++) {
      await new Promise<void>((go, fail) => {
        this.#waiting.push({ ...call, go, fail });
        this.#advance();
      });
      try {
        const reply = await send();
        this.#hear(call, reply);
        if (reply.status !== 429) return reply;
        if (attempt === ATTEMPTS) throw this.#refusal(call);
      } finally {
        this.#running--;
        this.#advance();
      }
    }
  }

  /** Why ordinary calls are held back now, if they are. */
  obstacle(host: string): TenderError | undefined {
    const meter = [...this.#allowances.keys()].find((each) => this.#wait('ordinary', each) > 0);
    return meter && this.#refusal({ host, meter, priority: 'ordinary' });
  }

  #wait(priority: Priority, meter: Call['meter']): number {
    return waitFor(priority, this.#allowances.get(meter), this.#clock.now());
  }

  #hear({ meter }: Call, reply: HttpReply): void {
    const now = this.#clock.now();
    const heard = allowanceOf(reply, now);
    if (!heard) return;
    const wasOpen = this.#wait('ordinary', meter) === 0;
    this.#allowances.set(meter, merged(this.#allowances.get(meter), heard, now));
    const wait = this.#wait('ordinary', meter);
    if (!this.#onChange || wait === 0) return;
    if (wasOpen) this.#onChange();
    // Callers that were refused come back while the queue is still shut, and so leave it in order of priority.
    const times = [wait - LONGEST_QUEUEING + SECOND, wait + 1].filter((ms) => ms > 0);
    const onChange = this.#onChange;
    for (const cancel of this.#alarms.get(meter) ?? []) cancel();
    this.#alarms.set(
      meter,
      times.map((ms) => this.#clock.after(ms, onChange)),
    );
  }

  #advance(): void {
    this.#cancelTimer();
    const line = PRIORITIES.flatMap((priority) => this.#waiting.filter((each) => each.priority === priority));
    this.#waiting = [];
    let soonest = Infinity;
    for (const waiter of line) {
      const wait = this.#wait(waiter.priority, waiter.meter);
      if (wait > LONGEST_QUEUEING) waiter.fail(this.#refusal(waiter));
      else if (wait === 0 && (this.#allowances.size === 0 || this.#running < MOST_AT_ONCE)) {
        this.#running++;
        waiter.go();
      } else {
        this.#waiting.push(waiter);
        if (wait > 0) soonest = Math.min(soonest, wait);
      }
    }
    if (soonest < Infinity) this.#cancelTimer = this.#clock.after(soonest, () => this.#advance());
  }

  #refusal({ host, meter }: Call): TenderError {
    const { remaining = 0, resetAt = this.#clock.now() } = this.#allowances.get(meter) ?? {};
    const until = timestamp(Math.ceil(resetAt / SECOND) * SECOND).replace('.000', '');
    const message =
      remaining > 0
        ? `few ${meter} are left of the rate limit of ${host}, and they are kept for releases until ${until}`
        : `${host} takes no more ${meter} until ${until}, by its rate limit`;
    return new TenderError('RateLimited', message, { next: 'Wait: work resumes then, with releases first.' });
  }
}

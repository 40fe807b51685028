import type { Cache } from '../control/cache.ts';
import { backoff, delay, MINUTE, SECOND } from '../host/clock.ts';
import { eachAtOnce } from '../host/each.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import type { Bid } from '../kinds/bid.ts';
import { usesStreams } from '../kinds/delivery.ts';
import { findEvent } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';
import { refOf } from '../market/refs.ts';
import { unlessRefused } from '../market/serve.ts';
import type { BidderOptions } from './context.ts';
import type { Intake } from './intake.ts';
import type { LeaseIntake } from './lease-intake.ts';

const SWEEP_INTERVAL = MINUTE;
/** Losers are not told, so most open bids are lost ones. Older ones are looked into only after a known loss. */
const LIKELY_ACCEPTED_WITHIN = 15 * MINUTE;
const AT_ONCE = 8;

const OfBid = z.object({ bid: z.object({ uri: z.string() }) });

/** Reads from requesters' repos what the bidder was not told: the deletes and extensions of its sales and, by streams, the accepts of its bids. */
export class CatchUp {
  readonly #options: BidderOptions;
  readonly #intake: Intake;
  readonly #renewals: LeaseIntake;
  readonly #inPhase: (phase: Bid['status']['phase']) => Bid[];
  #wake = new AbortController();
  #isThorough = true;

  constructor(options: BidderOptions, bids: Cache<Bid>, intake: Intake, renewals: LeaseIntake) {
    this.#options = options;
    this.#intake = intake;
    this.#renewals = renewals;
    this.#inPhase = bids.index(({ status }) => status.phase);
  }

  /** Has a pass begin now, or after the one that is under way. */
  ask(thorough: boolean): void {
    this.#isThorough ||= thorough;
    this.#wake.abort();
  }

  /** Passes come sooner while one fails, so that the end of an outage is soon noticed. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.#options.runtime;
    signal.addEventListener('abort', () => this.#wake.abort());
    for (let failures = 0; !signal.aborted;) {
      const wake = (this.#wake = new AbortController());
      const isThorough = this.#isThorough;
      this.#isThorough = false;
      const [deletes, accepts] = await Promise.all([
        this.#all(
          this.#inPhase('Won').flatMap((bid) => [
            () => this.#findDelete(bid),
            () => this.#renewals.findExtension(bid),
          ]),
        ),
        this.#all(this.#acceptSearches(isThorough)),
      ]);
      this.#isThorough ||= isThorough && !accepts;
      failures = deletes && accepts ? 0 : failures + 1;
      const wait = failures > 0 ? backoff(failures, SECOND, SWEEP_INTERVAL) : SWEEP_INTERVAL;
      await delay(clock, wait, wake.signal);
    }
  }

  async #findDelete({ spec, status: { receipt } }: Bid): Promise<void> {
    if (spec.release || !receipt) return;
    const event = await findEvent(this.#options.party, spec.requesterDid, receipt, { type: NSID.delete });
    if (event) await this.#intake.event(refOf(event.envelope)).catch(unlessRefused);
  }

  /** An accept's key cannot be derived, so each requester's accepts are listed. */
  #acceptSearches(isThorough: boolean): (() => Promise<void>)[] {
    const { party, object, runtime } = this.#options;
    if (!usesStreams(object.spec)) return [];
    const since = isThorough ? 0 : runtime.clock.now() - LIKELY_ACCEPTED_WITHIN;
    const open = this.#inPhase('Offered').filter(
      ({ spec }) => !spec.accept && Date.parse(spec.askedAt) >= since,
    );
    const uris = new Set(open.flatMap(({ status }) => status.bid?.uri ?? []));
    return [...new Set(open.map(({ spec }) => spec.requesterDid))].map((requester) => async () => {
      for (const accept of await party.repos.list(requester, NSID.accept)) {
        if (uris.has(OfBid.safeParse(accept.value).data?.bid.uri ?? ''))
          await this.#intake.accept(refOf(accept)).catch(unlessRefused);
      }
    });
  }

  /** Resolves to whether there is nothing to try again. */
  async #all(searches: (() => Promise<void>)[]): Promise<boolean> {
    let isComplete = true;
    await eachAtOnce(searches, AT_ONCE, (search) =>
      search().catch((error: unknown) => {
        this.#options.runtime.log.debug({ error: messageOf(error) }, 'not caught up');
        if (!hasReason(error, 'InvalidRecord', 'UnknownIdentity', 'Blocked', 'TooLarge')) isComplete = false;
      }),
    );
    return isComplete;
  }
}

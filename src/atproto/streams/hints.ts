import { backoff, type Clock, delay, SECOND } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import type { Log } from '../../host/log.ts';
import { Lru } from '../../host/lru.ts';
import { Tally } from '../../host/tally.ts';
import { Turns } from '../../host/turns.ts';
import { InFlight } from '../in-flight.ts';
import { parseAtUri, type StrongRef } from '../records.ts';

const ATTEMPTS = 5;
/** More are dropped, so that strangers' floods and slow repos hold up no stream. */
export const MAX_WAITING = { stranger: 64, strangers: 256, trusted: 512 };

interface Parts {
  clock: Clock;
  log: Log;
  signal: AbortSignal;
  take(hint: StrongRef): Promise<void>;
  trusts(did: string): Promise<boolean>;
  /** A hint was given up on. */
  dropped(): void;
}

/** Acts once on each hint, from however many streams: one author's in order, and different authors' side by side. */
export class Hints {
  readonly #parts: Parts;
  readonly #done = new Lru<true>(4096);
  readonly #underWay = new InFlight<void>();
  readonly #turns = new Turns();
  readonly #waiting = new Tally();
  #ofStrangers = 0;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Resolves when it has been acted on or given up on. Never rejects. */
  async add(hint: StrongRef): Promise<void> {
    const key = `${hint.uri} ${hint.cid}`;
    if (this.#done.get(key)) return;
    await this.#underWay.share(key, async () => {
      if (await this.#inTurn(hint)) this.#done.set(key, true);
      else this.#parts.dropped();
    });
  }

  async #inTurn(hint: StrongRef): Promise<boolean> {
    const { did } = parseAtUri(hint.uri);
    const waiting = () => this.#waiting.of(did);
    // Nobody is looked up until a stranger's room has run out.
    const asStranger = waiting() < MAX_WAITING.stranger && this.#ofStrangers < MAX_WAITING.strangers;
    if (!asStranger && !((await this.#parts.trusts(did)) && waiting() < MAX_WAITING.trusted)) return false;
    const leave = this.#waiting.add(did);
    if (asStranger) this.#ofStrangers++;
    return this.#turns
      .take(did, () => this.#persist(hint))
      .finally(() => {
        leave();
        if (asStranger) this.#ofStrangers--;
      });
  }

  async #persist(hint: StrongRef): Promise<boolean> {
    const { clock, log, signal, take } = this.#parts;
    for (let attempt = 1; !signal.aborted; attempt++) {
      try {
        await take(hint);
        return true;
      } catch (error) {
        log.debug({ uri: hint.uri, error: messageOf(error) }, 'hint not followed');
        if (attempt === ATTEMPTS) break;
        await delay(clock, backoff(attempt - 1, SECOND / 4, 2 * SECOND), signal);
      }
    }
    return false;
  }
}

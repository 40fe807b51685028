import { backoff, type Clock, delay, SECOND } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import type { Log } from '../../host/log.ts';
import { Lru } from '../../host/lru.ts';
import { Turns } from '../../host/turns.ts';
import { InFlight } from '../in-flight.ts';
import { parseAtUri, type StrongRef } from '../records.ts';

const ATTEMPTS = 5;
/** Of one author. More are dropped, so that nobody's flood or slow repo holds up a stream. */
const MAX_WAITING = 64;

interface Parts {
  clock: Clock;
  log: Log;
  signal: AbortSignal;
  take(hint: StrongRef): Promise<void>;
  /** A hint was given up on. */
  dropped(): void;
}

/** Acts once on each hint, from however many streams: one author's in order, and different authors' side by side. */
export class Hints {
  readonly #parts: Parts;
  readonly #done = new Lru<true>(4096);
  readonly #underWay = new InFlight<void>();
  readonly #turns = new Turns();
  readonly #waiting = new Map<string, number>();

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
    const ahead = this.#waiting.get(did) ?? 0;
    if (ahead >= MAX_WAITING) return false;
    this.#waiting.set(did, ahead + 1);
    const isDone = await this.#turns.take(did, () => this.#persist(hint));
    const left = (this.#waiting.get(did) ?? 1) - 1;
    if (left > 0) this.#waiting.set(did, left);
    else this.#waiting.delete(did);
    return isDone;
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

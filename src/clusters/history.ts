import type { Clock } from '../host/clock.ts';
import type { History } from '../kinds/console.ts';
import { type Key, keyText } from '../kinds/kind.ts';

type Sample = History['samples'][number];
type Counts = Omit<Sample, 'at'>;

export const MAX_SAMPLES = 1000;
/** Changes within this long of a sample amend it, so that a burst of pods does not push out the past. */
const GRAIN_MS = 250;
const NONE: Counts = { nodes: 0, starting: 0, pending: 0 };

/** How many nodes and pending pods each cluster has had, since the daemon started. */
export class Histories {
  readonly #clock: Clock;
  readonly #samples = new Map<string, Sample[]>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  note(cluster: Key, counts: Partial<Counts>): void {
    const samples = this.#samples.get(keyText(cluster)) ?? [];
    const [last, at] = [samples.at(-1), this.#clock.now()];
    const next = { ...NONE, ...last, ...counts, at };
    if (last?.nodes === next.nodes && last.starting === next.starting && last.pending === next.pending)
      return;
    if (last && at - last.at < GRAIN_MS) Object.assign(last, counts);
    else samples.push(next);
    if (samples.length > MAX_SAMPLES) samples.shift();
    this.#samples.set(keyText(cluster), samples);
  }

  forget(cluster: Key): void {
    this.#samples.delete(keyText(cluster));
  }

  of(cluster: Key): History {
    return { now: this.#clock.now(), samples: this.#samples.get(keyText(cluster)) ?? [] };
  }
}

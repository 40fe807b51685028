import type { ComputeContract } from '../kinds/compute-contract.ts';
import { note } from './output.ts';

/** A wait shorter than this needs no explaining. */
const NOTICEABLE = 1500;

export interface ProgressOptions {
  quiet?: boolean;
  /** Default: on a terminal. */
  timings?: boolean;
}

/** Steps as they are done, and the reason for any wait that is long enough to notice. On stderr. */
export class Progress {
  readonly #options: ProgressOptions;
  readonly #shown = new Set<string>();
  #last = performance.timeOrigin;
  #timer: NodeJS.Timeout | undefined;
  #waitingFor = '';
  #said = '';

  constructor(options: ProgressOptions = {}) {
    this.#options = options;
  }

  done(step: string, at = Date.now()): void {
    const { quiet, timings = process.stderr.isTTY } = this.#options;
    const took = Math.max(0, at - this.#last);
    this.#last = Math.max(this.#last, at);
    this.settle();
    this.#said = '';
    const time = took < 10_000 ? `${Math.round(took)} ms` : `${Math.round(took / 1000)} s`;
    if (!quiet) note(timings ? `${time.padStart(8)}  ${step}` : step);
  }

  /** Says what is waited for a little later, if anything still is. A reason that keeps changing is shown at that pace. */
  waiting(message: string | undefined, next?: string): void {
    const text = [message, next].filter(Boolean).join('. ');
    if (text === this.#waitingFor) return;
    if (!text || this.#options.quiet) return this.settle();
    this.#waitingFor = text;
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      if (this.#waitingFor !== this.#said) note(`... ${this.#waitingFor}`);
      this.#said = this.#waitingFor;
    }, NOTICEABLE).unref();
  }

  settle(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#waitingFor = '';
  }

  /** Follows a rental. Steps are timed by the daemon's own record, since several may come in one update. */
  readonly rental = ({ metadata, spec, status }: ComputeContract): void => {
    const { timestamps = {}, winner } = status.contract ?? {};
    const steps = [
      [timestamps.rfp_submitted, 'published the request'],
      [winner && timestamps.winner_selected, `chose the bid of ${winner?.did}`],
      [timestamps.receipt, 'verified the receipt'],
      [timestamps.network, `${spec.computeKind === 'deno' ? 'ran' : 'booted'} ${metadata.name}`],
    ];
    for (const [time, step = ''] of steps) {
      if (time && !this.#shown.has(step)) this.done(step, Date.parse(time));
      if (time) this.#shown.add(step);
    }
    if (status.phase === 'Held' || status.finishedAt) this.settle();
    else this.waiting(status.message, status.next);
  };

  /** Follows anything else that has a status. */
  readonly object = (object: object): void => {
    const { message, next } = (object as { status?: { message?: string; next?: string } }).status ?? {};
    this.waiting(
      message ?? 'waiting for what depends on it to go. To see what is rented: tender status',
      next,
    );
  };
}

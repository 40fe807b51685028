import type { Api } from '../client/api.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { note } from './output.ts';
import { storedStanding } from './stored-standing.ts';

/** A wait shorter than this needs no explaining. */
const NOTICEABLE = 1000;

export interface ProgressOptions {
  quiet?: boolean;
  /** Default: on a terminal. */
  timings?: boolean;
}

/** Does work that may be slow. If it is, says what it is doing, and on a terminal how long that took. */
export async function during<T>(doing: string, work: (progress: Progress) => Promise<T>): Promise<T> {
  const progress = new Progress();
  const began = Date.now();
  progress.waiting(doing);
  const result = await work(progress).finally(() => progress.settle());
  const took = Date.now() - began;
  if (took >= NOTICEABLE && process.stderr.isTTY) note(timed(took, doing));
  return result;
}

/** Makes the start of a daemon one of the steps. */
export function showStart(api: Api, progress: Progress): void {
  api.awaitStart = async (start) => {
    progress.waiting('starting the daemon');
    await start;
    progress.done(storedStanding(api.home).isLocal ? 'started the local market' : 'started the daemon');
  };
}

function timed(ms: number, step: string): string {
  const time = ms < 10_000 ? `${Math.round(ms)} ms` : `${Math.round(ms / 1000)} s`;
  return `${time.padStart(8)}  ${step}`;
}

/** Steps as they are done, and the reason for any wait that is long enough to notice. On stderr. */
export class Progress {
  readonly #options: ProgressOptions;
  readonly #shown = new Set<string>();
  /** When the process began. The global `performance` knows too, but is slow to load. */
  #last = Date.now() - process.uptime() * 1000;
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
    if (!quiet) note(timings ? timed(took, step) : step);
  }

  /** Says at once what begins: for work that is seldom short, or that keeps timers from running. */
  readonly step = (text: string): void => {
    this.settle();
    if (!this.#options.quiet) note(`... ${text}`);
  };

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

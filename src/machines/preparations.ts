import { type Clock, delay, MINUTE, SECOND } from '../host/clock.ts';
import type { Waiter } from '../host/install/shared-job.ts';
import type { Flavor } from '../kinds/machine.ts';
import type { Driver } from './driver.ts';

/** A driver that has said nothing for this long is taken to be at work all the same. */
const SILENCE = 3 * SECOND;
/** Those who wait ask far more often than this, so one who comes back later is making a new request. */
const FAILURE_LIFE = MINUTE;
/** So that not every rental sits through a doomed build, when another backend could serve it. */
const SETBACK = 10 * MINUTE;

export type Readiness =
  | { state: 'Ready' }
  | { state: 'Preparing'; progress: string }
  | { state: 'Failed'; error: unknown };

interface Job {
  readiness: Readiness;
  /** Aborts at the first progress, or at the end. */
  spoke: AbortSignal;
  /** Those who were told to wait for it. */
  waiting: Set<string>;
}

/** Runs a driver's `prepare` in the background, for askers who cannot wait for it and so keep asking. */
export class Preparations {
  readonly #driver: Driver;
  readonly #clock: Clock;
  readonly #jobs = new Map<Flavor | undefined, Job>();
  /** What each asker has yet to hear. */
  readonly #failures = new Map<string, Readiness>();
  readonly #failedAt = new Map<Flavor | undefined, number>();
  readonly #underWay = new Set<Promise<unknown>>();
  readonly #stop = new AbortController();

  constructor(driver: Driver, clock: Clock) {
    this.#driver = driver;
    this.#clock = clock;
  }

  get busy(): boolean {
    return this.#underWay.size > 0;
  }

  failedLately(flavor: Flavor | undefined): boolean {
    return this.#clock.now() < (this.#failedAt.get(flavor) ?? -Infinity) + SETBACK;
  }

  /** Each asker that waited for an attempt hears of its failure once. Any other question begins a new attempt. */
  async ask(flavor: Flavor | undefined, asker: string): Promise<Readiness> {
    if (!this.#driver.prepare) return { state: 'Ready' };
    const failure = this.#failures.get(asker);
    if (failure && this.#failures.delete(asker)) return failure;
    const job = this.#jobs.get(flavor) ?? this.#begin(flavor);
    await delay(this.#clock, SILENCE, job.spoke);
    if (job.readiness.state === 'Preparing') job.waiting.add(asker);
    return job.readiness;
  }

  /** For one who can wait. */
  async complete(flavor: Flavor | undefined, { onProgress, signal }: Waiter): Promise<void> {
    const either = signal ? AbortSignal.any([signal, this.#stop.signal]) : this.#stop.signal;
    const work = Promise.resolve(this.#driver.prepare?.(flavor, { onProgress, signal: either }));
    this.#underWay.add(work);
    await work.finally(() => this.#underWay.delete(work));
    this.#failedAt.delete(flavor);
  }

  /** Resolves once the work has cleaned up after itself. */
  async stop(): Promise<void> {
    this.#stop.abort();
    await Promise.allSettled(this.#underWay);
  }

  #begin(flavor: Flavor | undefined): Job {
    const spoke = new AbortController();
    const job: Job = {
      readiness: { state: 'Preparing', progress: 'checking what it has' },
      spoke: spoke.signal,
      waiting: new Set(),
    };
    const tell = (readiness: Readiness) => {
      job.readiness = readiness;
      spoke.abort();
    };
    const onProgress = (progress: string) => tell({ state: 'Preparing', progress });
    void this.complete(flavor, { onProgress })
      .then(
        () => tell({ state: 'Ready' }),
        (error: unknown) => {
          this.#failedAt.set(flavor, this.#clock.now());
          tell({ state: 'Failed', error });
          for (const asker of job.waiting) this.#keep(asker, job.readiness);
        },
      )
      .then(() => void this.#jobs.delete(flavor));
    this.#jobs.set(flavor, job);
    return job;
  }

  #keep(asker: string, failure: Readiness): void {
    this.#failures.set(asker, failure);
    this.#clock.after(FAILURE_LIFE, () => {
      if (this.#failures.get(asker) === failure) this.#failures.delete(asker);
    });
  }
}

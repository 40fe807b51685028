import { type Clock, SECOND } from '../../host/clock.ts';
import { messageOf, Outage, TenderError } from '../../host/errors.ts';
import type { Log } from '../../host/log.ts';
import type { VaultHealth } from '../vault.ts';

const WHILE_WELL = 10 * SECOND;
const WHILE_AWAY = SECOND;
/** A server locks a role out after a few failed logins in a row, and each is a line in its audit log. */
const WHILE_DENIED = 5 * SECOND;

export interface Probe {
  /** Throws unless the vault works. One that is not `thorough` only reads. */
  run(thorough: boolean): Promise<void>;
  /** When it wants to run again at the latest. */
  dueAt(): number;
}

/** Knows whether a server works. While it does not, only the probe goes to it, and all else fails at once. */
export class Monitor implements VaultHealth {
  outage: Outage | undefined;
  readonly #probe: Probe;
  readonly #clock: Clock;
  readonly #log: Log;
  #since: number;
  #checking: Promise<void> | undefined;
  #endOutage = () => {};
  #cancel = () => {};
  #stopped = false;

  constructor(probe: Probe, clock: Clock, log: Log) {
    this.#probe = probe;
    this.#clock = clock;
    this.#log = log;
    this.#since = clock.now();
  }

  get steadySince(): number {
    return this.outage ? this.#clock.now() : this.#since;
  }

  /** Runs work that is safe to repeat. The probe tells an outage from a failure that is this work's own. */
  async attempt<T>(work: () => Promise<T>, tries = 3): Promise<T> {
    if (this.outage) throw this.outage;
    try {
      return await work();
    } catch (error) {
      await this.check();
      if (tries === 1) throw this.outage ?? error;
      return this.attempt(work, tries - 1);
    }
  }

  /** Probes now, and from then on by itself. */
  check({ thorough = true } = {}): Promise<void> {
    return (this.#checking ??= this.#probe
      .run(thorough)
      .then(
        () => this.#well(),
        (error: unknown) => this.#away(error),
      )
      .finally(() => {
        this.#checking = undefined;
        this.#checkLater();
      }));
  }

  stop(): void {
    this.#stopped = true;
    this.#cancel();
  }

  #well(): void {
    if (!this.outage) return;
    this.outage = undefined;
    this.#since = this.#clock.now();
    this.#log.info({}, 'vault is back');
    this.#endOutage();
  }

  #away(error: unknown): void {
    const cause = error instanceof TenderError ? error : new TenderError('VaultError', messageOf(error));
    if (cause.message === this.outage?.message) return;
    if (!this.#stopped) this.#log.warn({ error: cause.message }, 'vault is away');
    this.outage = new Outage(
      cause,
      this.outage?.over ?? new Promise((resolve) => (this.#endOutage = resolve)),
    );
  }

  #checkLater(): void {
    this.#cancel();
    if (this.#stopped) return;
    const whileAway = this.outage?.reason === 'VaultDenied' ? WHILE_DENIED : WHILE_AWAY;
    const wait = this.outage ? whileAway : Math.min(WHILE_WELL, this.#probe.dueAt() - this.#clock.now());
    this.#cancel = this.#clock.after(wait, () => void this.check({ thorough: this.outage !== undefined }));
  }
}

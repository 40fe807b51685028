import type { Clock } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';

export interface LifetimeOptions {
  clock: Clock;
  idleMs: number;
  /** The names of the contracts that have neither finished nor been abandoned. */
  contracts(): string[];
  /** The names of the clusters that have not stopped. */
  clusters(): string[];
  /** Whether anything else depends on the daemon, such as a machine or a client that is connected. */
  isBusy(): boolean;
  leave(): void;
}

/** Decides when the daemon leaves: when told to, or once idle if nobody asked for it to be there. */
export class Lifetime {
  readonly #options: LifetimeOptions;
  #cancel = () => {};
  automatic = true;

  constructor(options: LifetimeOptions) {
    this.#options = options;
  }

  /** Starts the idle time afresh. */
  touch(): void {
    const { clock, idleMs, contracts, clusters, isBusy, leave } = this.#options;
    this.#cancel();
    if (!this.automatic) return;
    const isNeeded = () => contracts().length > 0 || clusters().length > 0 || isBusy();
    this.#cancel = clock.after(idleMs, () => (isNeeded() ? this.touch() : leave()));
  }

  pin(): void {
    this.automatic = false;
    this.#cancel();
  }

  end({ keep }: { keep: boolean }): void {
    const [clusters, contracts] = [this.#options.clusters(), this.#options.contracts()];
    if (clusters.length > 0 && !keep) {
      throw new TenderError('Conflict', `clusters are still running: ${listed(clusters)}`, {
        next: 'Stop them with "tender down --release", or leave them running with "tender down --keep".',
      });
    }
    if (contracts.length > 0 && !keep) {
      throw new TenderError('Conflict', `machines are still rented: ${listed(contracts)}`, {
        next: 'Give them back with "tender down --release", or leave them running with "tender down --keep".',
      });
    }
    this.#options.leave();
  }
}

export function listed(names: string[]): string {
  return names.slice(0, 5).join(', ') + (names.length > 5 ? ` and ${names.length - 5} more` : '');
}

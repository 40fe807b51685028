import type { Cache } from '../control/cache.ts';
import type { Controller } from '../control/controller.ts';
import type { Runtime } from '../control/runtime.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { type AnyInfra, EphemeralInfra, Infra } from '../kinds/infra.ts';
import { infraController } from './controller.ts';

/** The controllers of both kinds. */
export class Infras {
  readonly lasting: Controller<AnyInfra>;
  readonly #both: Controller<AnyInfra>[];
  readonly #shelves: ((present: true) => AnyInfra[])[];

  /** The caller starts `contracts` first, and stops it. */
  constructor(runtime: Runtime, contracts: Cache<ComputeContract>) {
    this.lasting = infraController(runtime, Infra, contracts);
    this.#both = [this.lasting, infraController(runtime, EphemeralInfra, contracts)];
    this.#shelves = this.#both.map(({ cache }) => cache.index(() => true));
  }

  async start(): Promise<void> {
    await Promise.all(this.#both.map((controller) => controller.start()));
  }

  async stop(): Promise<void> {
    await Promise.all(this.#both.map((controller) => controller.stop()));
  }

  any(): boolean {
    return this.#shelves.some((shelf) => shelf(true).length > 0);
  }
}

import type { Cache } from '../control/cache.ts';
import type { Controller } from '../control/controller.ts';
import type { Runtime } from '../control/runtime.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { type AnyInfra, EphemeralInfra, Infra } from '../kinds/infra.ts';
import { infraController } from './controller.ts';
import { Mirror, type RequesterOf } from './mirror.ts';

/** The controllers of both kinds, and their mirrors. */
export class Infras {
  readonly lasting: Controller<AnyInfra>;
  readonly #both: Controller<AnyInfra>[];
  readonly #mirrors: Mirror[];
  readonly #shelves: ((present: true) => AnyInfra[])[];

  /** The caller starts `contracts` first, and stops it. */
  constructor(runtime: Runtime, contracts: Cache<ComputeContract>, requesterOf: RequesterOf) {
    this.lasting = infraController(runtime, Infra, contracts);
    const ephemeral = infraController(runtime, EphemeralInfra, contracts);
    this.#both = [this.lasting, ephemeral];
    this.#mirrors = [
      new Mirror(runtime, Infra, this.lasting.cache, requesterOf),
      new Mirror(runtime, EphemeralInfra, ephemeral.cache, requesterOf),
    ];
    this.#shelves = this.#both.map(({ cache }) => cache.index(() => true));
  }

  async start(): Promise<void> {
    await Promise.all(this.#both.map((controller) => controller.start()));
    for (const mirror of this.#mirrors) mirror.start();
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#mirrors, ...this.#both].map((each) => each.stop()));
  }

  any(): boolean {
    return this.#shelves.some((shelf) => shelf(true).length > 0);
  }
}

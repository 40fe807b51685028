import { isDeepStrictEqual } from 'node:util';
import type { Runtime } from '../control/runtime.ts';
import { messageOf } from '../host/errors.ts';
import type { MachineKind } from '../kinds/machine.ts';
import type { BackendName } from '../kinds/names.ts';
import type { Vault } from '../vault/vault.ts';
import type { Driver, Finding } from './driver.ts';
import { Machines } from './machines.ts';
import { Preparations } from './preparations.ts';

/** One way of running guests, and what is known of it on this host. All of a daemon's bidders share it. */
export class Backend {
  readonly name: BackendName;
  readonly driver: Driver;
  readonly machines: Machines;
  readonly preparations: Preparations;
  /** Undefined until the host has been probed. */
  findings: Finding[] | undefined;
  readonly #runtime: Runtime;
  readonly #listeners = new Set<() => void>();
  readonly #warm = new Map<string, number>();
  #probing: Promise<void> | undefined;

  constructor(runtime: Runtime, vault: Vault, name: BackendName, kind: MachineKind, driver: Driver) {
    this.name = name;
    this.driver = driver;
    this.machines = new Machines(runtime, kind, driver, vault);
    this.preparations = new Preparations(driver, runtime.clock);
    this.#runtime = runtime;
  }

  /** What stopped any guest from starting, when the host was last probed. */
  get fault(): Finding | undefined {
    return this.findings?.find(({ status }) => status === 'failed');
  }

  /** Whether guests have a route out, and if not, why. */
  get network(): Finding | undefined {
    return this.findings?.find(({ name }) => name === 'guest network');
  }

  /** Resolves to the fault. A host that failed is probed again each time, so that mending it needs no restart. */
  async check({ afresh = false } = {}): Promise<Finding | undefined> {
    if (this.findings && !this.fault && !afresh) return undefined;
    await (this.#probing ??= this.#probe().finally(() => (this.#probing = undefined)));
    return this.fault;
  }

  /** Calls back when the findings change. Returns a function that ends that. */
  listen(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** There is one pool, and the largest wish decides its size. */
  keepWarm(owner: string, count: number): void {
    if (count === 0 && !this.#warm.has(owner)) return;
    this.#warm.set(owner, count);
    this.driver.keepWarm?.(Math.max(...this.#warm.values()));
  }

  /** Leaves the machines running, for the next daemon to adopt. */
  async stop(): Promise<void> {
    await Promise.all([this.preparations.stop(), this.machines.stop()]);
    await this.driver.close?.();
  }

  async #probe(): Promise<void> {
    const findings = await this.driver.check().catch((error: unknown): Finding[] => {
      this.#runtime.log.warn({ backend: this.name, error: messageOf(error) }, 'host probe failed');
      return [{ name: 'probe', status: 'failed', detail: 'its host could not be probed' }];
    });
    if (isDeepStrictEqual(findings, this.findings)) return;
    this.findings = findings;
    for (const listener of this.#listeners) listener();
  }
}

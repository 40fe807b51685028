import { EventEmitter, once } from 'node:events';
import { Controller, type Result } from '../control/controller.ts';
import type { Runtime } from '../control/runtime.ts';
import { SECOND } from '../host/clock.ts';
import { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished, wantsRelease } from '../kinds/contract-phase.ts';
import { SESSION_ANNOTATION } from '../kinds/names.ts';
import { UNARCHIVED } from '../store/store.ts';

/** How long after a start a client has to come back for its machine. */
const GRACE = 3 * SECOND;

const sessionOf = ({ metadata }: ComputeContract) => metadata.annotations?.[SESSION_ANNOTATION];

/** Releases each contract that names a session once no client holds that session open. */
export class Sessions {
  readonly controller: Controller<ComputeContract>;
  readonly #runtime: Runtime;
  readonly #open = new Map<string, AbortSignal>();
  /** Sessions seen to close during the grace, whose clients need not be waited for. */
  readonly #closed = new Set<string>();
  readonly #inSession: (id: string) => ComputeContract[];
  readonly #news = new EventEmitter().setMaxListeners(0);
  #graceEnds = Infinity;
  #leaving = false;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.controller = new Controller(runtime, ComputeContract, {
      name: 'sessions',
      selector: UNARCHIVED,
      reconcile: (contract) => this.#reconcile(contract),
    });
    this.#inSession = this.controller.cache.index(sessionOf);
  }

  /** Call it once clients can connect. */
  start(): Promise<void> {
    this.#graceEnds = this.#runtime.clock.now() + GRACE;
    return this.controller.start();
  }

  /** Tells each client that the daemon is leaving on purpose. Their machines stay. */
  async stop(): Promise<void> {
    await this.controller.stop();
    this.#leaving = true;
    this.#news.emit('leaving');
  }

  /** Holds the session open until `gone` aborts. Its one message says that the daemon is leaving. */
  attend(id: string, gone: AbortSignal): AsyncIterable<unknown> {
    this.#open.set(id, gone);
    gone.addEventListener('abort', () => {
      if (this.#open.get(id) !== gone) return;
      this.#open.delete(id);
      if (this.#runtime.clock.now() < this.#graceEnds) this.#closed.add(id);
      for (const { metadata } of this.#inSession(id)) this.controller.wake(metadata);
    });
    return this.#farewell(gone);
  }

  async *#farewell(gone: AbortSignal) {
    if (!this.#leaving) await once(this.#news, 'leaving', { signal: gone });
    yield { type: 'BYE' };
  }

  async #reconcile(contract: ComputeContract): Promise<Result> {
    const { store, clock } = this.#runtime;
    const id = sessionOf(contract);
    if (id === undefined || this.#open.has(id) || isFinished(contract) || wantsRelease(contract)) return;
    const grace = this.#graceEnds - clock.now();
    if (grace > 0 && !this.#closed.has(id)) return { after: grace };
    // On this version only: the client may have just made the contract a held one.
    const patch = {
      metadata: { resourceVersion: contract.metadata.resourceVersion },
      spec: { release: true },
    };
    await store.patch(ComputeContract, contract.metadata, patch, { manager: this.controller.manager });
  }
}

import { isDeepStrictEqual } from 'node:util';
import { delay, MINUTE, SECOND } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import { keyText } from '../kinds/kind.ts';
import type { BackendStatus, Bidder } from '../kinds/parties.ts';
import { formatSize } from '../kinds/quantity.ts';
import type { Backend } from '../machines/backend.ts';
import { fenceRules } from '../machines/fence/rules.ts';
import { mayRenew } from '../market/lease.ts';
import { publishOffering, withdrawOffering } from '../market/offering.ts';
import { type Capacity, largestGuest } from './capacity.ts';
import { backendsOnSale, type BidderOptions } from './context.ts';

/** Backends that no request has needed are probed this long after the start, so that a first rental has the host to itself. */
const SETTLING_TIME = 3 * SECOND;
const SURVEY_INTERVAL = MINUTE;

/**
 * What a bidder shows of its backends, in its offering and its status, and the VMs that it keeps warm.
 * A backend is on offer unless it is known to be unfit: a request that needs it has it probed before any bid.
 */
export class ShopWindow {
  readonly status: Pick<Bidder['status'], 'did' | 'backends' | 'fence' | 'streams'>;
  readonly #options: BidderOptions;
  readonly #backends: Backend[];
  readonly #capacity: Capacity;
  #published: object | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  #warmed: Backend | undefined;

  constructor(options: BidderOptions, capacity: Capacity) {
    this.#options = options;
    this.#backends = backendsOnSale(options);
    this.#capacity = capacity;
    this.status = { did: options.party.did };
    this.#describe();
  }

  async open(): Promise<void> {
    // The next request is the likeliest to need this one.
    void this.#backends[0]?.check();
    await this.publish();
  }

  /** Keeps all of it true until `signal` aborts. */
  async tend(signal: AbortSignal): Promise<void> {
    const { clock } = this.#options.runtime;
    const refresh = () => void (signal.aborted || this.refresh(signal));
    const listening = this.#backends.map((backend) => backend.listen(refresh));
    signal.addEventListener('abort', () => {
      for (const stop of listening) stop();
      this.#warm(undefined);
    });
    refresh();
    if (!this.#options.object.spec.warm) await delay(clock, SETTLING_TIME, signal);
    while (!signal.aborted) {
      for (const backend of this.#backends) if (!signal.aborted) await backend.check();
      refresh();
      await delay(clock, SURVEY_INTERVAL, signal);
    }
  }

  /** A failure is logged, and made good by `tend`. */
  async refresh(signal: AbortSignal): Promise<void> {
    try {
      if (this.#describe()) this.#options.changed?.();
      const vm = this.#backends.find(({ driver, fault }) => !driver.sharesKernel && !fault);
      if (!this.#capacity.closed) this.#warm(vm?.findings && vm);
      await this.publish();
    } catch (error) {
      if (!signal.aborted)
        this.#options.runtime.log.warn({ error: messageOf(error) }, 'offering not updated');
    }
  }

  /** Returns whether the status has changed. */
  #describe(): boolean {
    const before = { ...this.status };
    this.status.backends = this.#backends.map(statusOf);
    this.status.fence = fenceRules(this.#options.object.spec.network?.allow);
    return !isDeepStrictEqual(before, this.status);
  }

  /** Brings the offering up to date, or withdraws it if the bidder is closed. */
  publish(): Promise<void> {
    const { party, url, ticket } = this.#options;
    if (this.#capacity.closed) this.#warm(undefined);
    return this.#inTurn(async () => {
      const { limits, closed, leaving } = this.#capacity;
      const { cpus, mem, disk } = largestGuest(limits);
      const working = this.#backends.map(statusOf).filter(({ state }) => state !== 'Unfit');
      const machines = working.filter(({ name }) => name !== 'deno');
      const offering = {
        endpoint: url,
        ticket,
        delivery: this.#options.object.spec.delivery ?? 'xrpc',
        maxCpus: cpus,
        maxMem: formatSize(mem),
        maxDisk: formatSize(disk),
        maxLifetimeSeconds: limits.maxLifetimeSeconds,
        leases: mayRenew(party),
        backends: working.map(({ name }) => name),
        isolation: [...new Set(machines.map(({ isolation }) => isolation))],
        flavors: [...new Set(machines.flatMap(({ flavors }) => flavors))],
      };
      const wanted = closed ? { drained: !leaving } : offering;
      if (isDeepStrictEqual(wanted, this.#published)) return;
      // Those who hold a guest need the endpoint even of a bidder that starts drained.
      if (!closed || !this.#published) await publishOffering(party, offering);
      if (closed) await withdrawOffering(party, { drained: !leaving });
      this.#published = wanted;
    });
  }

  #warm(backend: Backend | undefined): void {
    if (backend === this.#warmed) return;
    const { metadata, spec } = this.#options.object;
    this.#warmed?.keepWarm(keyText(metadata), 0);
    backend?.keepWarm(keyText(metadata), spec.warm ?? 0);
    this.#warmed = backend;
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const turn = this.#turn.then(work);
    this.#turn = turn.catch(() => {});
    return turn;
  }
}

function statusOf({ name, driver, findings, fault, network }: Backend): BackendStatus {
  const trouble = fault ?? (network?.status === 'ok' ? undefined : network);
  return {
    name,
    state: fault ? 'Unfit' : findings ? 'Works' : 'Unchecked',
    isolation: driver.sharesKernel ? 'namespace' : 'vm',
    flavors: driver.flavors,
    routeOut: findings && !fault ? network?.status === 'ok' : undefined,
    message: trouble?.detail,
    next: trouble?.fix,
  };
}

import { delay, SECOND, timestamp } from '../host/clock.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import { Lease } from '../kinds/built-in.ts';
import { GROUP, LEASE_LABEL } from '../kinds/names.ts';
import type { Runtime } from './runtime.ts';

const WRITE = { manager: `${GROUP}/leases` };
/** How often in a lease's duration each replica looks at it. */
const LOOKS = 8;
/** The part of that duration for which its holder acts. The rest is for calls that are already on their way. */
const ACTING_PART = 2 / 3;

export interface LeaseOptions {
  namespace: string;
  /** Lasts across restarts, and has no "_". */
  replica: string;
  /** Tells this process from the replica's earlier ones. */
  run: string;
  seconds: number;
  /** The names of the leases that it wants now. */
  wanted(): string[];
}

/** A lease as it was last seen, and for how long it has certainly not changed. */
interface Sighting {
  lease: Lease;
  stillMs: number;
}

/**
 * Takes and keeps Kubernetes Leases. No host's clock is compared with another's: a holder counts from before it
 * sent its renewal, and the others from after they saw it, so the holder always stops first.
 */
export class Leases {
  readonly #runtime: Runtime;
  readonly #options: LeaseOptions;
  readonly #terms = new Map<string, { until: number; cancel(): void }>();
  readonly #listeners = new Set<() => void>();
  readonly #stop = new AbortController();
  #seen = new Map<string, Sighting>();
  #looping: Promise<void> | undefined;
  /** Why the last look failed, if it did. */
  trouble: string | undefined;

  constructor(runtime: Runtime, options: LeaseOptions) {
    this.#runtime = runtime;
    this.#options = options;
  }

  /** Resolves once it has taken those that are free. */
  async start(): Promise<void> {
    await this.#look(0);
    this.#looping = this.#loop();
  }

  /** Call it once nothing acts any more. Those in `handOver` are free at once, and the rest once they lapse. */
  async stop(handOver: string[]): Promise<void> {
    this.#stop.abort();
    await this.#looping;
    const held = handOver.filter((name) => this.holds(name));
    for (const name of this.#terms.keys()) this.#end(name);
    await Promise.allSettled(held.map((name) => this.#write(name, undefined)));
  }

  /** By the clock too, since after a freeze or a sleep, work may resume before any timer fires. */
  holds(name: string): boolean {
    return this.#runtime.clock.now() < (this.#terms.get(name)?.until ?? 0);
  }

  /** Each lease, with the replica that holds it and whether that has stopped renewing. */
  list(): { lease: Lease; replica: string | undefined; lapsed: boolean }[] {
    return [...this.#seen.values()].map((each) => ({
      lease: each.lease,
      replica: replicaOf(each.lease),
      lapsed: this.#hasLapsed(each),
    }));
  }

  /** Calls back when one is taken or lost here. */
  listen(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  async #loop(): Promise<void> {
    const { clock, log } = this.#runtime;
    const { signal } = this.#stop;
    const interval = (this.#options.seconds * SECOND) / LOOKS;
    for (await delay(clock, interval, signal); !signal.aborted; await delay(clock, interval, signal)) {
      try {
        // While the server is down nobody can renew, so that time does not count against them.
        if (this.trouble) for (const sighting of this.#seen.values()) sighting.stillMs = 0;
        await this.#look(interval);
        this.trouble = undefined;
      } catch (error) {
        if (!this.trouble) log.warn({ error: messageOf(error) }, 'leases not renewed');
        this.trouble = messageOf(error);
      }
    }
  }

  async #look(waitedMs: number): Promise<void> {
    const { namespace, wanted } = this.#options;
    const { items } = await this.#runtime.store.list(Lease, { namespace, labels: LEASE_LABEL });
    const before = this.#seen;
    this.#seen = new Map(
      items.map((lease) => {
        const last = before.get(lease.metadata.name);
        const isStill = last?.lease.metadata.resourceVersion === lease.metadata.resourceVersion;
        return [lease.metadata.name, { lease, stillMs: isStill ? last.stillMs + waitedMs : 0 }];
      }),
    );
    await Promise.all(wanted().map((name) => this.#contend(name, waitedMs === 0)));
  }

  async #contend(name: string, isFirstLook: boolean): Promise<void> {
    const { clock, log } = this.#runtime;
    const { replica, run, seconds } = this.#options;
    const me = `${replica}_${run}`;
    const seen = this.#seen.get(name);
    const holder = seen?.lease.spec.holderIdentity;
    // A home has one daemon at a time, so the replica's earlier process has ended.
    const isLeftToUs = isFirstLook && seen && replicaOf(seen.lease) === replica;
    if (seen && holder && holder !== me && !isLeftToUs && !this.#hasLapsed(seen)) return this.#end(name);

    const until = clock.now() + seconds * SECOND * ACTING_PART;
    try {
      await this.#write(name, me);
    } catch (error) {
      if (hasReason(error, 'Conflict', 'AlreadyExists', 'NotFound')) return this.#end(name);
      throw error;
    }
    if (!this.holds(name)) this.#end(name);
    const last = this.#terms.get(name);
    last?.cancel();
    this.#terms.set(name, { until, cancel: clock.after(until - clock.now(), () => this.#end(name)) });
    if (last) return;
    log.info({ lease: name }, 'lease taken');
    this.#tell();
  }

  /** On the version last seen, so that of two contenders one fails. */
  async #write(name: string, holderIdentity: string | undefined): Promise<void> {
    const { store, clock } = this.#runtime;
    const { namespace, seconds } = this.#options;
    // Kubernetes wants microseconds here.
    const renewTime = timestamp(clock.now()).replace('Z', '000Z');
    const spec = { holderIdentity, leaseDurationSeconds: seconds, renewTime };
    const seen = this.#seen.get(name)?.lease;
    const metadata = { namespace, name, labels: { [LEASE_LABEL]: 'true' } };
    const lease = await (seen
      ? store.update(Lease, { ...seen, spec }, WRITE)
      : store.create(Lease, { metadata, spec }, WRITE));
    this.#seen.set(name, { lease, stillMs: 0 });
  }

  #hasLapsed({ lease, stillMs }: Sighting): boolean {
    return stillMs >= (lease.spec.leaseDurationSeconds ?? this.#options.seconds) * SECOND;
  }

  #end(name: string): void {
    this.#terms.get(name)?.cancel();
    if (!this.#terms.delete(name) || this.#stop.signal.aborted) return;
    this.#runtime.log.warn({ lease: name }, 'lease lost');
    this.#tell();
  }

  #tell(): void {
    for (const listener of this.#listeners) listener();
  }
}

function replicaOf({ spec }: Lease): string | undefined {
  return spec.holderIdentity?.split('_')[0] || undefined;
}

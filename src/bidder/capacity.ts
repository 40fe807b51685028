import type { Bidder } from '../kinds/parties.ts';
import { bytesOf, formatSize, parseSize, type Size, sizeOf } from '../kinds/quantity.ts';
import { type Vm, VM_DEFAULTS } from '../market/shapes.ts';

/** The fields of a Bidder that only decide what is sold next. A change of these restarts nothing, and so cuts no tunnel. */
export const LIMITS = [
  'capacity',
  'overcommit',
  'maxConcurrentGuests',
  'maxLifetimeSeconds',
  'perRenter',
  'suspendParticipation',
] as const;
export type Limits = Pick<Bidder['spec'], (typeof LIMITS)[number]>;

const PARTS = ['cpus', 'mem', 'disk'] as const;

export function requestedSize({
  cpus = VM_DEFAULTS.cpus,
  mem = VM_DEFAULTS.mem,
  disk = VM_DEFAULTS.disk,
}: Vm): Size {
  return { cpus, mem: parseSize(mem) ?? Number.NaN, disk: parseSize(disk) ?? Number.NaN };
}

export function largestGuest(limits: Limits): Size {
  const [whole, cap] = [sizeOf(limits.capacity), capOf(limits)];
  return { cpus: Math.min(whole.cpus, cap.cpus), mem: Math.min(whole.mem, cap.mem), disk: whole.disk };
}

function capOf({ perRenter: { cpus = Infinity, mem } = {} }: Limits): Size {
  return { cpus, mem: mem === undefined ? Infinity : bytesOf(mem), disk: Infinity };
}

function describe(part: keyof Size, amount: number): string {
  if (part === 'cpus') return `${amount} ${amount === 1 ? 'CPU' : 'CPUs'}`;
  return `${formatSize(amount)} of ${part === 'mem' ? 'memory' : 'disk'}`;
}

function guests(count: number): string {
  return `${count} ${count === 1 ? 'guest' : 'guests'}`;
}

/** What is sold, against what may be. The Bids are the record; this is their sum, with no lag. */
export class Capacity {
  limits: Limits;
  /** Set once the Bidder is deleted. */
  leaving = false;
  readonly #reserved = new Map<string, Size & { renters: string[] }>();

  constructor(limits: Limits) {
    this.limits = limits;
  }

  /** Whether it is drained or leaving, so that even an open bid buys nothing. */
  get closed(): boolean {
    return this.leaving || (this.limits.suspendParticipation ?? false);
  }

  get isIdle(): boolean {
    return this.#reserved.size === 0;
  }

  /** All that may be sold at a time. */
  get total(): Size {
    const [whole, { overcommit }] = [sizeOf(this.limits.capacity), this.limits];
    const of = (part: keyof Size) => Math.floor(whole[part] * overcommit[part]);
    return { cpus: of('cpus'), mem: of('mem'), disk: of('disk') };
  }

  /** What is sold: in all, or to `renter` and its agents. */
  used(renter?: string): Size & { guests: number } {
    const sum = { guests: 0, cpus: 0, mem: 0, disk: 0 };
    for (const taken of this.#reserved.values()) {
      if (renter !== undefined && !taken.renters.includes(renter)) continue;
      sum.guests++;
      for (const part of PARTS) sum[part] += taken[part];
    }
    return sum;
  }

  /** The limit that no one guest may pass, if this size does. */
  exceeded(size: Size): string | undefined {
    const largest = largestGuest(this.limits);
    const part = PARTS.find((each) => size[each] > largest[each]);
    return part && describe(part, largest[part]);
  }

  /** What there is too little of, if a reservation under this name would not fit now. */
  shortage(name: string, size: Size): string | undefined {
    if (this.#reserved.has(name)) return undefined;
    const { maxConcurrentGuests = Infinity } = this.limits;
    if (this.#reserved.size >= maxConcurrentGuests)
      return `has reached its limit of guests (${maxConcurrentGuests})`;
    const [total, used] = [this.total, this.used()];
    const part = PARTS.find((each) => used[each] + size[each] > total[each]);
    return part && `has ${describe(part, Math.max(0, total[part] - used[part]))} left`;
  }

  /** The cap that this reservation would take one of `renters` past. They are the requester and then its operators. */
  overCap(name: string, size: Size, renters: string[]): string | undefined {
    const { perRenter } = this.limits;
    if (!perRenter || this.#reserved.has(name)) return undefined;
    const { guests: most = Infinity } = perRenter;
    const cap = capOf(this.limits);
    for (const renter of renters) {
      const used = this.used(renter);
      const who = renter === renters[0] ? 'you have' : `your operator ${renter} and its agents have`;
      if (used.guests >= most) return `allows each renter ${guests(most)}, and ${who} ${used.guests}`;
      const part = PARTS.find((each) => used[each] + size[each] > cap[each]);
      if (part)
        return `allows each renter ${describe(part, cap[part])}, and ${who} ${describe(part, used[part])}`;
    }
    return undefined;
  }

  reserve(name: string, size: Size, renters: string[] = []): void {
    this.#reserved.set(name, { ...size, renters });
  }

  free(name: string): void {
    this.#reserved.delete(name);
  }
}

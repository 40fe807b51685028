import type { Bidder } from '../kinds/parties.ts';
import { bytesOf, formatSize, parseSize } from '../kinds/quantity.ts';
import { VM_DEFAULTS } from '../market/offering.ts';
import type { Vm } from '../market/shapes.ts';

/** CPUs, and bytes of memory and disk. */
export interface Size {
  cpus: number;
  mem: number;
  disk: number;
}

type Limits = Pick<Bidder['spec'], 'capacity' | 'overcommit' | 'maxConcurrentGuests'>;

const PARTS = ['cpus', 'mem', 'disk'] as const;

export function sizeOf({ cpus, mem, disk }: Limits['capacity']): Size {
  return { cpus, mem: bytesOf(mem), disk: bytesOf(disk) };
}

export function requestedSize({
  cpus = VM_DEFAULTS.cpus,
  mem = VM_DEFAULTS.mem,
  disk = VM_DEFAULTS.disk,
}: Vm): Size {
  return { cpus, mem: parseSize(mem) ?? Number.NaN, disk: parseSize(disk) ?? Number.NaN };
}

function describe(part: keyof Size, amount: number): string {
  if (part === 'cpus') return `${amount} ${amount === 1 ? 'CPU' : 'CPUs'}`;
  return `${formatSize(amount)} of ${part === 'mem' ? 'memory' : 'disk'}`;
}

/** What is sold, against what may be. The Bids are the record; this is their sum, with no lag. */
export class Capacity {
  /** Set once the bidder is leaving, after which even an open bid buys nothing. */
  closed = false;
  readonly #limits: Limits;
  readonly #whole: Size;
  readonly #reserved = new Map<string, Size>();

  constructor(limits: Limits) {
    this.#limits = limits;
    this.#whole = sizeOf(limits.capacity);
  }

  get isIdle(): boolean {
    return this.#reserved.size === 0;
  }

  /** The limit that no one guest may pass, if this size does. */
  exceeded(size: Size): string | undefined {
    const part = PARTS.find((each) => size[each] > this.#whole[each]);
    return part && describe(part, this.#whole[part]);
  }

  /** What there is too little of, if a reservation under this name would not fit now. */
  shortage(name: string, size: Size): string | undefined {
    if (this.#reserved.has(name)) return undefined;
    const { overcommit, maxConcurrentGuests = Infinity } = this.#limits;
    if (this.#reserved.size >= maxConcurrentGuests)
      return `has reached its limit of guests (${maxConcurrentGuests})`;
    for (const part of PARTS) {
      let free = Math.floor(this.#whole[part] * overcommit[part]);
      for (const taken of this.#reserved.values()) free -= taken[part];
      if (size[part] > free) return `has ${describe(part, Math.max(0, free))} left`;
    }
    return undefined;
  }

  reserve(name: string, size: Size): void {
    this.#reserved.set(name, size);
  }

  free(name: string): void {
    this.#reserved.delete(name);
  }
}

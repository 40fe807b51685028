import { SMALLEST } from '../../kinds/node-resources.ts';
import type { Size } from '../../kinds/quantity.ts';
import { type Amounts, fits } from './amounts.ts';
import { covers, largestFirst, roomOf, sizeFor } from './sizes.ts';
import type { Observed, Offer } from './types.ts';

/** What a cluster's limits leave to be rented. */
export interface Headroom {
  nodes: number;
  cpus: number;
  mem: number;
}

export const UNLIMITED: Headroom = { nodes: Infinity, cpus: Infinity, mem: Infinity };

export function less(headroom: Headroom, { cpus, mem }: Size, count = 1): Headroom {
  return {
    nodes: headroom.nodes - count,
    cpus: headroom.cpus - count * cpus,
    mem: headroom.mem - count * mem,
  };
}

export function allows(headroom: Headroom, size: Size, count = 1): boolean {
  return Object.values(less(headroom, size, count)).every((left) => left >= 0);
}

/** The nodes that may be rented: what the allowed bidders offer, in the allowed sizes. */
export class Catalog {
  readonly limits: Headroom;
  readonly offers: Offer[];
  /** The size of a node that is rented only for `minNodes`. */
  readonly least: Size | undefined;
  /** The allowed sizes that are on offer, the largest first, if there is a list. */
  readonly #listed: Size[] | undefined;

  constructor(observed: Observed) {
    const { maxNodes, maxCpus = Infinity, maxMem = Infinity, minNodes = 0 } = observed;
    const { bidders = [], denied = [], sizes = [] } = observed;
    this.limits = { nodes: maxNodes, cpus: maxCpus, mem: maxMem };
    this.offers = observed.offers
      .filter(({ did }) => (bidders.length === 0 || bidders.includes(did)) && !denied.includes(did))
      .filter((offer) => covers(offer, SMALLEST))
      .toSorted(largestFirst);
    const isOffered = (size: Size) => this.offers.some((offer) => covers(offer, size));
    this.#listed = sizes.length > 0 ? sizes.filter(isOffered).toSorted(largestFirst) : undefined;
    const choices = this.#listed ?? [SMALLEST].filter(isOffered);
    this.least = choices.findLast((size) => allows(this.limits, size, minNodes)) ?? choices.at(-1);
  }

  get isListed(): boolean {
    return this.#listed !== undefined;
  }

  /** The largest nodes that `headroom` leaves room for, the largest first. */
  within(headroom: Headroom): Size[] {
    const capped = ({ cpus, mem, disk }: Size) => ({
      cpus: Math.min(cpus, headroom.cpus),
      mem: Math.min(mem, headroom.mem),
      disk,
    });
    const sizes = this.#listed ?? this.offers.map(capped).toSorted(largestFirst);
    return sizes.filter((size) => covers(size, SMALLEST) && allows(headroom, size));
  }

  /** The smallest node with room for `need`, to be rented in place of `planned`. */
  shrink(need: Amounts, planned: Size, headroom: Headroom): Size {
    if (!this.#listed) return sizeFor(need, planned);
    return this.within(headroom).findLast((size) => fits(need, roomOf(size))) ?? planned;
  }

  biddersOf(size: Size): string[] {
    return this.offers.flatMap((offer) => (covers(offer, size) ? offer.did : [])).toSorted();
  }
}

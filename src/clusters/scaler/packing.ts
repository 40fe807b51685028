import type { Size } from '../../kinds/quantity.ts';
import { fits, leastOf, NOTHING } from './amounts.ts';
import { type Bin, filterFor } from './bin.ts';
import { canShare, type Demand, type Group } from './demand.ts';
import type { Order } from './order.ts';
import { why } from './reasons.ts';
import { type Pending, type Site, type Survey, UNNAMED } from './survey.ts';
import type { Why } from './types.ts';

/** How long an empty node waits for the scheduler, whose own backoff is at most 10 s. */
export const PATIENCE_MS = 30_000;

/** The longest chain of pods with affinity, each to the next, that one decision follows. */
const CHAIN = 4;

interface Slot {
  bin: Bin;
  pods: Pending[];
}

/** A node, and the pods that are planned for it. */
export type Placement = Slot & { site: Site };

/** One first-fit pass of pending pods: onto the nodes that we have, and then onto new ones. */
export class Packing {
  readonly existing: Placement[];
  readonly unplaced = new Map<Pending, Why>();
  /** Pods that an empty node has waited for in vain. */
  readonly refused: Pending[] = [];
  readonly #opened: (Slot & { size: Size })[] = [];
  readonly #bins: Bin[];
  /** Those that may take more pods, in the order of filling. */
  #open: (Slot & { site?: Site })[];
  readonly #survey: Survey;
  readonly #order: Order;
  /** Empty nodes, as they are and as they were promised. */
  readonly #empty: { slot: Placement; real: Bin; promised: Bin }[];
  readonly #groupExists = new Map<Group, boolean>();
  /** A node with no room for this takes none of the pods, and need not be tried for each. */
  #least = NOTHING;

  constructor(survey: Survey, sites: Site[], order: Order) {
    this.#survey = survey;
    this.#order = order;
    this.existing = sites.toSorted(fillingOrder).map((site) => ({ site, bin: site.newBin(), pods: [] }));
    this.#bins = this.existing.map(({ bin }) => bin);
    this.#open = this.existing.filter(({ site }) => !site.cordoned);
    this.#empty = this.existing
      .filter(({ site }) => site.node && !site.busy && !site.cordoned)
      .filter(({ site }) => site.ownTaints.every(({ key }) => key.endsWith('-pressure')))
      .map((slot) => ({ slot, real: slot.site.newBin(), promised: survey.newBin(slot.site.size) }));
  }

  pack(pending: Pending[]): this {
    this.#least = leastOf(pending.map(({ requests }) => requests));
    let left = pending;
    for (let round = 0; round < CHAIN; round++) {
      const tried = left.length;
      left = left.filter((demand) => {
        const obstacle = demand.flaw ?? this.#place(demand, pending);
        if (obstacle) this.unplaced.set(demand, obstacle);
        else this.unplaced.delete(demand);
        return obstacle?.reason === 'PodAffinity';
      });
      if (left.length === tried) break;
    }
    return this;
  }

  /**
   * The new nodes, each shrunk to what its pods need. Replicas arrive one by one, so a node for a pod like
   * several that already wait gets room for about as many again. A burst then rents a few growing nodes.
   */
  newSizes(): Size[] {
    const ahead = this.existing
      .filter(({ site }) => !site.ready && site.name !== UNNAMED)
      .flatMap(({ pods }) => pods);
    return this.#opened.flatMap(({ size, pods }, index) => {
      const last = pods.at(-1);
      const grows = last && canShare(last) && index === this.#opened.length - 1;
      const spare = grows ? ahead.filter((other) => areAlike(last, other)).slice(1) : [];
      return this.#order.settle(size, [...pods, ...spare]);
    });
  }

  #place(demand: Pending, pending: Pending[]): Why | undefined {
    const takes = filterFor(demand, this.#bins);
    const nominated = demand.pod.status?.nominatedNodeName;
    const slot: (Slot & { site?: Site }) | undefined =
      (nominated && this.existing.find(({ site }) => site.name === nominated && site.busy)) ||
      this.#open.find(({ bin }) => bin.hasRoomFor(demand.requests) && takes(bin));
    // If a node has less than was promised, so may the next. The pod waits for this one and rents no other.
    const short = slot?.site
      ? undefined
      : this.#empty.find(({ real, promised }) => takes(promised) && !takes(real))?.slot;
    const site = (short ?? slot)?.site;
    if (site && this.#hasWaitedInVain(site, demand)) {
      this.refused.push(demand);
      return why.refused(demand.pod, PATIENCE_MS);
    }
    const target = short ?? slot ?? this.#rent(demand, takes, pending);
    if ('reason' in target) return target;
    if (!short) target.bin.add(demand);
    target.pods.push(demand);
    if (!target.bin.hasRoomFor(this.#least)) this.#open = this.#open.filter((each) => each !== target);
    return undefined;
  }

  #hasWaitedInVain({ ready, busy, idleSince }: Site, { unschedulableSince }: Pending): boolean {
    if (!ready || busy || idleSince === undefined || unschedulableSince === undefined) return false;
    return this.#survey.now >= Math.max(idleSince, unschedulableSince) + PATIENCE_MS;
  }

  #rent(demand: Pending, takes: (bin: Bin) => boolean, pending: Pending[]): Slot | Why {
    const size =
      this.#order.add(takes) ??
      this.#order.whyNever(demand) ??
      why.podAffinity(!demand.joins.every((group) => this.#exists(group, pending)));
    if ('reason' in size) return size;
    const slot = { size, bin: this.#survey.newBin(size), pods: [] };
    this.#opened.push(slot);
    this.#open.push(slot);
    this.#bins.push(slot.bin);
    return slot;
  }

  #exists(group: Group, pending: Pending[]): boolean {
    const exists =
      this.#groupExists.get(group) ?? (pending.some(group) || this.#bins.some((bin) => bin.count(group) > 0));
    this.#groupExists.set(group, exists);
    return exists;
  }
}

/**
 * Nodes in use fill first, so that the others can go. The rest fill in the order in which they were rented, so that
 * each gets the very pods that it was cut to size for.
 */
function fillingOrder(a: Site, b: Site): number {
  return Number(b.busy) - Number(a.busy) || Number(b.ready) - Number(a.ready);
}

function areAlike(a: Demand, b: Demand): boolean {
  return a.namespace === b.namespace && fits(a.requests, b.requests) && fits(b.requests, a.requests);
}

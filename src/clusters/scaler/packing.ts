import { keyText } from '../../kinds/kind.ts';
import { fits, plus, specialResourceOf } from './amounts.ts';
import { Bin, filterFor } from './bin.ts';
import { canShare, type Demand, type Group } from './demand.ts';
import { why } from './reasons.ts';
import { covers, largestFirst, roomOf, type Size, sizeFor, SMALLEST } from './sizes.ts';
import { compare, type Pending, type Site } from './survey.ts';
import type { Observed, Why } from './types.ts';

/** How long an empty node waits for the scheduler, whose own backoff is at most 10 s. */
export const PATIENCE_MS = 30_000;

/** The longest chain of pods with affinity, each to the next, that one decision follows. */
const CHAIN = 4;

/** No real node can have this name. */
export const UNNAMED = '(new)';

interface Slot {
  bin: Bin;
  pods: Pending[];
}

/** One first-fit pass of pending pods: onto the nodes that we have, and then onto new ones. */
export class Packing {
  readonly existing: (Slot & { site: Site })[];
  readonly unplaced = new Map<Pending, Why>();
  /** Pods that an empty node has waited for in vain. */
  readonly refused: Pending[] = [];
  readonly #opened: (Slot & { offer: Size })[] = [];
  readonly #bins: Bin[];
  readonly #observed: Observed;
  readonly #daemons: Demand[];
  readonly #vacancies: number;
  /** An untouched node of each size on offer, the largest first. */
  readonly #samples: { offer: Size; bin: Bin }[];
  /** Empty nodes, as they are and as they were promised. */
  readonly #empty: { slot: Slot & { site: Site }; real: Bin; promised: Bin }[];
  readonly #usableClaims: Set<string> | undefined;
  readonly #groupExists = new Map<Group, boolean>();

  constructor(observed: Observed, daemons: Demand[], sites: Site[], vacancies: number) {
    this.#observed = observed;
    this.#daemons = daemons;
    this.#vacancies = vacancies;
    this.existing = sites.toSorted(fillingOrder).map((site) => ({ site, bin: site.newBin(), pods: [] }));
    this.#bins = this.existing.map(({ bin }) => bin);
    this.#samples = observed.offers
      .filter((offer) => covers(offer, SMALLEST))
      .toSorted(largestFirst)
      .map((offer) => ({ offer, bin: this.#newBin(offer) }));
    this.#empty = this.existing
      .filter(({ site }) => site.node && !site.busy && !site.cordoned)
      .filter(({ site }) => site.taints.every(({ key }) => key.endsWith('-pressure')))
      .map((slot) => ({ slot, real: slot.site.newBin(), promised: this.#newBin(slot.site.size) }));
    this.#usableClaims =
      observed.volumeClaims &&
      new Set(
        observed.volumeClaims
          .filter(({ spec }) => spec.volumeName || spec.storageClassName)
          .map(({ metadata }) => keyText(metadata)),
      );
  }

  pack(pending: Pending[]): this {
    let left = pending;
    for (let round = 0; round < CHAIN; round++) {
      const tried = left.length;
      left = left.filter((demand) => {
        const obstacle = this.#flawOf(demand) ?? this.#place(demand, pending);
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
    const ahead = this.existing.filter(({ site }) => !site.ready).flatMap(({ pods }) => pods);
    return this.#opened.map(({ bin, offer, pods }, index) => {
      const last = pods.at(-1);
      if (!last || !canShare(last) || index < this.#opened.length - 1) return sizeFor(bin.used, offer);
      const alike = ahead.filter((other) => areAlike(last, other)).length;
      return sizeFor(plus(bin.used, last.requests, Math.max(0, alike - 1)), offer);
    });
  }

  /** What keeps a pod off every node. */
  #flawOf({ namespace, spec }: Pending): Why | undefined {
    const resource = specialResourceOf(spec);
    if (resource) return why.specialResource(resource);
    const claim = spec.volumes
      ?.flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? [])
      .find((name) => this.#usableClaims?.has(keyText({ namespace, name })) === false);
    return claim ? why.volume(claim) : undefined;
  }

  #place(demand: Pending, pending: Pending[]): Why | undefined {
    const takes = filterFor(demand, this.#bins);
    const nominated = demand.pod.status?.nominatedNodeName;
    const slot =
      (nominated && this.existing.find(({ site }) => site.name === nominated && site.busy)) ||
      this.existing.find(({ site, bin }) => !site.cordoned && takes(bin));
    // If a node has less than was promised, so may the next. The pod waits for this one and rents no other.
    const chosen = slot ?? this.#empty.find(({ real, promised }) => takes(promised) && !takes(real))?.slot;
    if (chosen && this.#hasWaitedInVain(chosen.site, demand)) {
      this.refused.push(demand);
      return why.refused(demand.pod, PATIENCE_MS);
    }
    const target = chosen ?? this.#opened.find(({ bin }) => takes(bin)) ?? this.#open(demand, takes, pending);
    if ('reason' in target) return target;
    if (slot || !chosen) target.bin.add(demand);
    target.pods.push(demand);
    return undefined;
  }

  #hasWaitedInVain({ ready, busy, idleSince }: Site, { unschedulableSince }: Pending): boolean {
    if (!ready || busy || idleSince === undefined || unschedulableSince === undefined) return false;
    return this.#observed.now >= Math.max(idleSince, unschedulableSince) + PATIENCE_MS;
  }

  #open(demand: Pending, takes: (bin: Bin) => boolean, pending: Pending[]): Slot | Why {
    const { now, backoffUntil = 0, maxNodes } = this.#observed;
    const offer = this.#samples.find(({ bin }) => takes(bin))?.offer;
    if (!offer) return this.#whyNoOffer(demand, pending);
    if (this.#opened.length >= this.#vacancies) return why.maxNodes(maxNodes);
    if (now < backoffUntil) return why.backoff();
    const slot = { offer, bin: this.#newBin(offer), pods: [] };
    this.#opened.push(slot);
    this.#bins.push(slot.bin);
    return slot;
  }

  #whyNoOffer(demand: Pending, pending: Pending[]): Why {
    if (!new Bin(UNNAMED, roomOf(SMALLEST)).hasLabelsFor(demand)) return why.labels();
    const [largest] = this.#samples;
    if (!largest) return why.noBidders();
    if (!this.#samples.some(({ offer, bin }) => fits(plus(bin.used, demand.requests), roomOf(offer))))
      return why.tooLarge(demand.requests, largest.offer);
    if (!this.#samples.some(({ bin }) => bin.takes(demand))) return why.daemonConflict();
    return why.podAffinity(!demand.joins.every((group) => this.#exists(group, pending)));
  }

  #exists(group: Group, pending: Pending[]): boolean {
    const exists =
      this.#groupExists.get(group) ?? (pending.some(group) || this.#bins.some((bin) => bin.count(group) > 0));
    this.#groupExists.set(group, exists);
    return exists;
  }

  #newBin(size: Size): Bin {
    return new Bin(UNNAMED, roomOf(size)).reserve(this.#daemons);
  }
}

/** Nodes in use fill first, so that the others can go. Names come last, as those of new nodes are not known. */
function fillingOrder(a: Site, b: Site): number {
  return (
    Number(b.busy) - Number(a.busy) ||
    Number(b.ready) - Number(a.ready) ||
    largestFirst(a.size, b.size) ||
    Number(a.name === UNNAMED) - Number(b.name === UNNAMED) ||
    compare(a.name, b.name)
  );
}

function areAlike(a: Demand, b: Demand): boolean {
  return a.namespace === b.namespace && fits(a.requests, b.requests) && fits(b.requests, a.requests);
}

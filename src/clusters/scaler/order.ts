import { SMALLEST } from '../../kinds/node-resources.ts';
import type { Size } from '../../kinds/quantity.ts';
import { fits, plus } from './amounts.ts';
import type { Bin } from './bin.ts';
import { allows, type Catalog, type Headroom, less, UNLIMITED } from './catalog.ts';
import type { Demand } from './demand.ts';
import { why } from './reasons.ts';
import { roomOf } from './sizes.ts';
import type { Survey } from './survey.ts';
import type { Observed, Why } from './types.ts';

type Takes = (bin: Bin) => boolean;

/** An untouched node, to try a pod on. */
interface Sample {
  size: Size;
  bin: Bin;
}

/** What is still to be had as one packing orders new nodes, and why not if nothing is. */
export class Order {
  #headroom: Headroom;
  /** How many nodes the cluster lacks of its `minNodes`. */
  #lacking: number;
  /** The next node, as the limits now stand. */
  #next: Sample[];
  /** The largest nodes that the limits could ever allow, and those on offer. */
  readonly #possible: Sample[];
  readonly #offered: Sample[];
  readonly #observed: Observed;
  readonly #survey: Survey;
  readonly #catalog: Catalog;

  constructor(observed: Observed, survey: Survey, headroom: Headroom, lacking: number) {
    this.#observed = observed;
    this.#survey = survey;
    this.#catalog = survey.catalog;
    this.#headroom = headroom;
    this.#lacking = lacking;
    this.#next = this.#samples(headroom, lacking);
    this.#possible = this.#samples({ ...survey.catalog.limits, nodes: Infinity }, observed.minNodes ?? 0);
    this.#offered = this.#samples(UNLIMITED, 0);
  }

  /** The largest node that takes a pod, which then counts towards the limits. Undefined if none ever would. */
  add(takes: Takes): Size | Why | undefined {
    const { now, backoffUntil = 0 } = this.#observed;
    if (!this.#possible.some(({ bin }) => takes(bin))) return undefined;
    const size = this.#next.find(({ bin }) => takes(bin))?.size;
    if (!size) return this.#limitFor(takes);
    if (now < backoffUntil) return why.backoff();
    this.#headroom = less(this.#headroom, size);
    this.#next = this.#samples(this.#headroom, --this.#lacking);
    return size;
  }

  /** Swaps a node that was added for the smallest that holds `pods`, or for several where that is fewer CPUs. */
  settle(planned: Size, pods: Demand[]): Size[] {
    const { used: own } = this.#survey.newBin(planned);
    const need = pods.reduce((sum, { requests }) => plus(sum, requests), own);
    const headroom = this.#keepingMinimum(less(this.#headroom, planned, -1), this.#lacking + 1);
    let best = { size: this.#catalog.shrink(need, planned, headroom), count: 1 };
    for (const size of this.#catalog.isListed ? this.#catalog.within(headroom) : []) {
      const count = size.cpus < best.size.cpus ? this.#countFor(size, pods) : Infinity;
      if (count * size.cpus < best.count * best.size.cpus && allows(headroom, size, count))
        best = { size, count };
    }
    this.#headroom = less(less(this.#headroom, planned, -1), best.size, best.count);
    this.#lacking -= best.count - 1;
    return Array.from({ length: best.count }, () => best.size);
  }

  /** The nodes that bring the cluster up to its `minNodes`, and what stands in the way of any others. */
  fill(): { sizes: Size[]; obstacle?: Why } {
    const { now, backoffUntil = 0 } = this.#observed;
    const { least, limits } = this.#catalog;
    const sizes: Size[] = [];
    while (sizes.length < this.#lacking) {
      if (!least) return { sizes, obstacle: this.#whyNothing() };
      const left = less(this.#headroom, least, sizes.length + 1);
      const passed = (['nodes', 'cpus', 'mem'] as const).find((limit) => left[limit] < 0);
      if (passed) return { sizes, obstacle: why.limit(passed, limits) };
      if (now < backoffUntil) return { sizes, obstacle: why.backoff() };
      sizes.push(least);
    }
    return { sizes };
  }

  /** Why no new node would take a pod, whatever the other nodes hold. */
  whyNever(demand: Demand): Why | undefined {
    const { labels = {} } = this.#observed;
    const plain = this.#survey.newBin(SMALLEST);
    if (!plain.hasLabelsFor(demand)) return why.labels(labels);
    const taint = plain.taintAgainst(demand);
    if (taint) return why.taint(taint);
    const [largest] = this.#offered;
    if (!largest) return this.#whyNothing();
    const holds = ({ size, bin }: Sample) => fits(plus(bin.used, demand.requests), roomOf(size));
    if (!this.#offered.some(holds))
      return why.tooLarge(demand.requests, largest.size, this.#catalog.isListed);
    if (!this.#possible.some(holds)) return why.overLimit(demand.requests);
    return this.#possible.some(({ bin }) => bin.takes(demand)) ? undefined : why.daemonConflict();
  }

  #whyNothing(): Why {
    const { offers, bidders = [], marketProblem } = this.#observed;
    if (this.#catalog.offers.length > 0) return why.noSuchSize();
    if (marketProblem) return { ...why.noBidders(), ...marketProblem };
    if (bidders.length > 0) return why.noPinnedBidders();
    return offers.some(({ did }) => this.#observed.denied?.includes(did)) ? why.allDenied() : why.noBidders();
  }

  #limitFor(takes: Takes): Why {
    const { limits } = this.#catalog;
    if (this.#headroom.nodes <= 0) return why.limit('nodes', limits);
    const isCpu = this.#samples({ ...this.#headroom, cpus: Infinity }, this.#lacking).some(({ bin }) =>
      takes(bin),
    );
    return why.limit(isCpu ? 'cpus' : 'mem', limits);
  }

  /** How many nodes of a size hold these pods, by first fit. */
  #countFor(size: Size, pods: Demand[]): number {
    const bins: Bin[] = [];
    for (const pod of pods) {
      let bin = bins.find((each) => each.takes(pod));
      if (!bin) bins.push((bin = this.#survey.newBin(size)));
      if (!bin.takes(pod) || pod.joins.length > 0) return Infinity;
      bin.add(pod);
    }
    return bins.length;
  }

  #samples(headroom: Headroom, lacking: number): Sample[] {
    const sizes = this.#catalog.within(this.#keepingMinimum(headroom, lacking));
    return sizes.map((size) => ({ size, bin: this.#survey.newBin(size) }));
  }

  /** One large node must not use up the CPUs and memory that the rest of `minNodes` needs. */
  #keepingMinimum(headroom: Headroom, lacking: number): Headroom {
    const others = Math.max(0, lacking - 1);
    return { ...less(headroom, this.#catalog.least ?? SMALLEST, others), nodes: headroom.nodes };
  }
}

import { less } from './catalog.ts';
import { Order } from './order.ts';
import { Packing, type Placement } from './packing.ts';
import { inPackingOrder } from './queue.ts';
import { isLimit } from './reasons.ts';
import { type Pending, type Site, type Survey, UNNAMED } from './survey.ts';
import type { Observed, Why } from './types.ts';

const MOST_ROUNDS = 12;

export interface Plan {
  /** The nodes that stay, and the new ones. */
  placements: Placement[];
  unplaced: Map<Pending, Why>;
  refused: Pending[];
  /** Why the cluster stays below its `minNodes`. */
  shortage?: Why;
}

/**
 * Where `pending` pods go, and those of the `closing` nodes. It packs again with the new nodes as if they were on
 * their way, until no more are needed. That is what the next decision will see, so it rents nothing more.
 */
export function plan(observed: Observed, survey: Survey, pending: Pending[], closing: Site[]): Plan {
  const { minNodes = 0, nodes } = observed;
  const staying = survey.sites.filter((site) => !closing.includes(site));
  const pods = inPackingOrder([...pending, ...closing.flatMap(({ movers }) => movers)]);
  let added: Site[] = [];
  for (let round = 1; ; round++) {
    const sites = [...staying, ...added];
    const headroom = [...nodes, ...added].reduce((left, { size }) => less(left, size), survey.catalog.limits);
    const order = new Order(observed, survey, headroom, minNodes - sites.length);
    const packing = new Packing(survey, sites, order).pack(pods);
    const { existing, unplaced, refused } = packing;

    let sizes = packing.newSizes();
    let shortage: Why | undefined;
    // What a leaving node frees may be just what a pod waits for.
    const isPromised = nodes.some(({ state }) => state === 'Leaving') && [...unplaced.values()].some(isLimit);
    if (sizes.length === 0 && !isPromised) ({ sizes, obstacle: shortage } = order.fill());

    const empty = existing.filter(({ site, pods: planned }) => site.name === UNNAMED && planned.length === 0);
    const needless = empty.slice(0, Math.max(0, sites.length - minNodes));
    const placements = existing.filter((each) => !needless.includes(each));
    if (sizes.length + needless.length === 0 || round === MOST_ROUNDS)
      return { placements, unplaced, refused, shortage };
    // Even an empty node changes how pods spread, so the plan must hold without it.
    if (sizes.length === 0) added = placements.map(({ site }) => site).filter(({ name }) => name === UNNAMED);
    added.push(...sizes.map((size) => survey.siteOf({ name: UNNAMED, size, state: 'Coming' })));
  }
}

/** The pods that have no ready node to go to. */
export function strandedBy({ placements, unplaced }: Plan): Pending[] {
  return [...unplaced.keys(), ...placements.flatMap(({ site, pods }) => (site.ready ? [] : pods))];
}

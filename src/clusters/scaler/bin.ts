import type { Labels, Taint } from '../kubernetes.ts';
import { type Amounts, fits, NOTHING, plus } from './amounts.ts';
import type { Demand, Group, HostPort } from './demand.ts';
import { HOSTNAME, selectsNode, tolerates } from './selectors.ts';

/** Offers name no architecture, and nodes are rented only on hosts like ours. */
const ARCH = process.arch === 'x64' ? 'amd64' : process.arch;

export function labelsOfNewNode(name: string): Labels {
  return {
    [HOSTNAME]: name,
    'kubernetes.io/os': 'linux',
    'kubernetes.io/arch': ARCH,
    'beta.kubernetes.io/os': 'linux',
    'beta.kubernetes.io/arch': ARCH,
  };
}

/** A node, real or imagined, and the pods that are on it or planned for it. */
export class Bin {
  readonly name: string;
  used = NOTHING;
  /** How full it is by the scheduler's measure, from 0 to 1. */
  load = 0;
  #free: Amounts;
  readonly #room: Amounts;
  readonly #labels: Labels;
  readonly #taints: Taint[];
  readonly #residents: Demand[] = [];
  readonly #ports: HostPort[] = [];
  /** By how many of its pods each group is avoided. */
  readonly #avoided = new Map<Group, number>();
  readonly #counts = new Map<Group, { seen: number; members: number }>();

  constructor(name: string, room: Amounts, labels: Labels, taints: Taint[]) {
    this.name = name;
    this.#free = this.#room = room;
    this.#labels = labels;
    this.#taints = taints;
  }

  add(demand: Demand): void {
    this.#residents.push(demand);
    this.#ports.push(...demand.ports);
    this.#tally(demand, 1);
  }

  removeLast(): void {
    const demand = this.#residents.pop();
    if (!demand) return;
    this.#ports.length -= demand.ports.length;
    this.#counts.clear();
    this.#tally(demand, -1);
  }

  #tally({ requests, avoids }: Demand, sign: number): void {
    this.used = plus(this.used, requests, sign);
    this.#free = plus(this.#free, requests, -sign);
    this.load = (this.used.cpu / this.#room.cpu + this.used.mem / this.#room.mem) / 2;
    for (const group of avoids) this.#avoided.set(group, (this.#avoided.get(group) ?? 0) + sign);
  }

  /** Sets room aside for those daemons that would run here. */
  reserve(daemons: Demand[]): this {
    for (const daemon of daemons) if (this.takes(daemon)) this.add(daemon);
    return this;
  }

  count(group: Group): number {
    let count = this.#counts.get(group);
    if (!count) this.#counts.set(group, (count = { seen: 0, members: 0 }));
    for (; count.seen < this.#residents.length; count.seen++) {
      const resident = this.#residents[count.seen];
      if (resident && group(resident)) count.members++;
    }
    return count.members;
  }

  hasLabelsFor({ spec, nodeLabels }: Demand): boolean {
    return selectsNode(spec, this.name, this.#labels) && nodeLabels.every((key) => key in this.#labels);
  }

  hasRoomFor(requests: Amounts): boolean {
    return fits(requests, this.#free);
  }

  taintAgainst({ spec }: Demand): Taint | undefined {
    return this.#taints.find((taint) => !tolerates(spec, taint));
  }

  /** Every rule that can be judged from this node alone. */
  takes(demand: Demand): boolean {
    return (
      this.hasRoomFor(demand.requests) &&
      !this.#conflictsWith(demand) &&
      this.hasLabelsFor(demand) &&
      !this.taintAgainst(demand)
    );
  }

  #conflictsWith(demand: Demand): boolean {
    if (demand.avoids.some((group) => this.count(group) > 0)) return true;
    for (const [group, count] of this.#avoided) if (count > 0 && group(demand)) return true;
    return demand.ports.some((a) =>
      this.#ports.some((b) => a.port === b.port && (!a.address || !b.address || a.address === b.address)),
    );
  }
}

/** Whether a bin can take a pod, given the pod's affinity and spread, which depend on `all` bins. */
export function filterFor(demand: Demand, all: Bin[]): (bin: Bin) => boolean {
  const { joins, spreads } = demand;
  if (joins.length + spreads.length === 0) return (bin) => bin.takes(demand);
  // The first of a group of pods that want to be together may go anywhere.
  const isFirst = joins.every((group) => group(demand) && all.every((bin) => bin.count(group) === 0));
  const ceilings = spreads.map(({ group, maxSkew, minDomains }) => {
    const domains =
      demand.spec.nodeSelector || demand.spec.affinity?.nodeAffinity
        ? all.filter((bin) => bin.hasLabelsFor(demand))
        : all;
    const fewest = domains.length < minDomains ? 0 : Math.min(...domains.map((bin) => bin.count(group)));
    return { group, most: fewest + maxSkew - Number(group(demand)) };
  });
  return (bin) =>
    ceilings.every(({ group, most }) => bin.count(group) <= most) &&
    (isFirst || joins.every((group) => bin.count(group) > 0)) &&
    bin.takes(demand);
}

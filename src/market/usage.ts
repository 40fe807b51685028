import { HOUR, timestamp } from '../host/clock.ts';
import { GiB, parseSize } from '../kinds/quantity.ts';
import type { NSID } from './nsid.ts';
import { authorOf, invalid } from './refs.ts';
import { type Accept, DEFAULT_LIFETIME, type MarketRecord, type Receipt, VM_DEFAULTS } from './shapes.ts';

// The arithmetic of usage. It looks at nothing but its arguments, so both sides of a contract get the same figures.

/** How far out of order the times of a contract may be, since they come from two clocks. */
export const MAX_SKEW = HOUR;

/** The verified records of one contract. */
export interface RentalRecords {
  vm: MarketRecord<typeof NSID.vm>;
  accept: Accept;
  receipt: Receipt;
  /** The later expiry that both sides have signed, if there is one. */
  leasedUntil?: number;
  release?: MarketRecord<typeof NSID.delete>;
  termination?: MarketRecord<typeof NSID.terminated>;
  /** The time of the bidder's last heartbeat, if that is stale. */
  darkSince?: number;
}

/** Times are in milliseconds since the epoch, and sizes in bytes. */
export interface Rental {
  requester: string;
  bidder: string;
  start: number;
  /** Of one that still runs, its expiry. */
  end: number;
  cpus: number;
  mem: number;
  disk: number;
}

/** `since` is in the period, and `until` is not. */
export interface Period {
  since: number;
  until: number;
}

export type Side = 'rented' | 'sold';
export type Unit = 'day' | 'month';

export interface Figures {
  /** Those that began in the period. */
  rentals: number;
  /** Those that still ran at its end. */
  running: number;
  hours: number;
  cpuHours: number;
  memGibHours: number;
  diskGibHours: number;
}

export interface UsageRow extends Figures {
  /** Such as `2026-03` or `2026-03-01`, in UTC. */
  period?: string;
  peer: string;
}

/** Throws `InvalidRecord` if the records do not say when it ran, or how large it was. */
export function rentalOf({
  vm,
  accept,
  receipt,
  leasedUntil = -Infinity,
  release,
  termination,
  darkSince,
}: RentalRecords): Rental {
  const accepted = timeOf(accept, accept.value.createdAt);
  const start = timeOf(receipt, receipt.value.createdAt) ?? accepted;
  if (start === undefined) throw invalid(receipt, 'has no time, and neither has its accept');
  if (start < (accepted ?? start) - MAX_SKEW)
    throw invalid(receipt, 'is dated over an hour before its accept');

  const expiry = timeOf(vm, vm.value.expiresAt) ?? (accepted ?? start) + DEFAULT_LIFETIME;
  const endings = [
    { record: vm, at: Math.max(expiry, leasedUntil) },
    release && { record: release, at: timeOf(release, release.value.createdAt) },
    termination && { record: termination, at: timeOf(termination, termination.value.observedAt) },
  ];
  let end = Infinity;
  for (const ending of endings) {
    if (ending?.at === undefined) continue;
    if (ending.at < start - MAX_SKEW)
      throw invalid(ending.record, 'ends the rental over an hour before its receipt');
    end = Math.min(end, Math.max(start, ending.at));
  }
  // Once the bidder is back, its heartbeat moves on and the signed endings alone decide.
  if (!termination && darkSince !== undefined) end = Math.min(end, Math.max(start, darkSince));

  const cpus = vm.value.cpus ?? VM_DEFAULTS.cpus;
  const mem = parseSize(vm.value.mem ?? VM_DEFAULTS.mem);
  const disk = parseSize(vm.value.disk ?? VM_DEFAULTS.disk);
  if (mem === undefined || disk === undefined) throw invalid(vm, 'has a size that cannot be read');
  return { requester: authorOf(accept), bidder: authorOf(receipt), start, end, cpus, mem, disk };
}

/** The lexicon lets through some times that no calendar has. */
function timeOf(record: { uri: string }, text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  const time = Date.parse(text);
  if (Number.isNaN(time)) throw invalid(record, 'has a time that cannot be read');
  return time;
}

/** A row for each peer, or with `by` for each day or month and peer, in that order. */
export function tally(
  rentals: readonly Rental[],
  side: Side,
  period: Period,
  by?: Unit,
): { rows: UsageRow[]; total: Figures } {
  const groups = new Map<string, { name?: string; peer: string; part: Period; members: Rental[] }>();
  const counted = rentals.filter((rental) => touches(rental, period));
  for (const rental of counted) {
    const peer = side === 'rented' ? rental.bidder : rental.requester;
    for (const { name, part } of by ? partsOf(rental, period, by) : [{ name: undefined, part: period }]) {
      const key = `${name} ${peer}`;
      const group = groups.get(key) ?? { name, peer, part, members: [] };
      group.members.push(rental);
      groups.set(key, group);
    }
  }
  const rows = [...groups]
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .map(([, { name, peer, part, members }]) => ({ period: name, peer, ...figuresOf(members, part) }));
  return { rows, total: figuresOf(counted, period) };
}

/** A rental of no length belongs to the period that it began in. */
function touches({ start, end }: Rental, { since, until }: Period): boolean {
  return since < until && start < until && (start >= since || end > since);
}

/** The days or months that a rental touches, each cut to the period. */
function* partsOf(rental: Rental, period: Period, by: Unit): Generator<{ name: string; part: Period }> {
  const edge = new Date(Math.max(rental.start, period.since));
  edge.setUTCHours(0, 0, 0, 0);
  if (by === 'month') edge.setUTCDate(1);
  for (;;) {
    const from = edge.getTime();
    const to =
      by === 'day' ? edge.setUTCDate(edge.getUTCDate() + 1) : edge.setUTCMonth(edge.getUTCMonth() + 1);
    const part = { since: Math.max(from, period.since), until: Math.min(to, period.until) };
    if (!touches(rental, part)) return;
    yield { name: timestamp(from).slice(0, by === 'day' ? 10 : 7), part };
  }
}

function figuresOf(rentals: readonly Rental[], { since, until }: Period): Figures {
  // Summed as whole numbers, since a sum of floats depends on its order, and each side has its own.
  const hoursOf = (size: (rental: Rental) => number) => {
    let sum = 0n;
    for (const rental of rentals)
      sum += BigInt(Math.min(rental.end, until) - Math.max(rental.start, since)) * BigInt(size(rental));
    return Number(sum) / HOUR;
  };
  return {
    rentals: rentals.filter(({ start }) => start >= since).length,
    running: rentals.filter(({ end }) => end > until).length,
    hours: hoursOf(() => 1),
    cpuHours: hoursOf(({ cpus }) => cpus),
    memGibHours: hoursOf(({ mem }) => mem) / GiB,
    diskGibHours: hoursOf(({ disk }) => disk) / GiB,
  };
}

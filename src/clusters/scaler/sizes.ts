import { allocatableOf, MAX_PODS, SMALLEST } from '../../kinds/node-resources.ts';
import { GiB, type Size } from '../../kinds/quantity.ts';
import type { Amounts } from './amounts.ts';

export function roomOf(size: Size): Amounts {
  return { ...allocatableOf(size), pods: MAX_PODS };
}

export function covers(offer: Size, size: Size): boolean {
  return offer.cpus >= size.cpus && offer.mem >= size.mem && offer.disk >= size.disk;
}

export function largestFirst(a: Size, b: Size): number {
  return b.cpus - a.cpus || b.mem - a.mem || b.disk - a.disk;
}

/** The smallest size in whole CPUs and GiB that has room for `need`, but no more than `limit`. */
export function sizeFor(need: Amounts, limit: Size): Size {
  const least = (field: keyof Size, amount: keyof Amounts, step: number) => {
    let value = SMALLEST[field];
    while (value < limit[field] && roomOf({ ...limit, [field]: value })[amount] < need[amount]) value += step;
    return Math.min(value, limit[field]);
  };
  return { cpus: least('cpus', 'cpu', 1), mem: least('mem', 'mem', GiB), disk: least('disk', 'disk', GiB) };
}

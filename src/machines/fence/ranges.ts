import { isIPv4 } from 'node:net';
import { TenderError } from '../../host/errors.ts';

/** IPv4 addresses, as unsigned numbers. */
export interface Range {
  first: number;
  prefix: number;
}

export function parseAddress(text: string): number {
  return text.split('.').reduce((sum, part) => sum * 256 + Number(part), 0);
}

/** Bits of the address beyond the prefix are dropped. */
export function parseRange(cidr: string): Range {
  const [, address = '', length] = /^([\d.]+)\/(3[0-2]|[12]?\d)$/.exec(cidr) ?? [];
  if (!isIPv4(address)) {
    throw new TenderError('Invalid', `${JSON.stringify(cidr)} is not a range of IPv4 addresses`, {
      next: 'Write it like 192.168.1.0/24, or 192.168.1.7/32 for one address.',
    });
  }
  const number = parseAddress(address);
  return { first: number - (number % 2 ** (32 - Number(length))), prefix: Number(length) };
}

export function formatRange({ first, prefix }: Range): string {
  return `${[24, 16, 8, 0].map((shift) => (first >>> shift) & 255).join('.')}/${prefix}`;
}

export function contains(ranges: Range[], address: number): boolean {
  return ranges.some(({ first, prefix }) => address >= first && address < first + 2 ** (32 - prefix));
}

/** The same addresses, in order, with no range inside another. */
export function tidy(ranges: Range[]): Range[] {
  const kept: Range[] = [];
  for (const range of ranges.toSorted((a, b) => a.first - b.first || a.prefix - b.prefix)) {
    if (!contains(kept.slice(-1), range.first)) kept.push(range);
  }
  return kept;
}

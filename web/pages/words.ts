import { GiB } from '../../src/kinds/quantity.ts';

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString('en')} ${noun}${amount === 1 ? '' : 's'}`;
}

export function gibibytes(bytes: number): string {
  return (bytes / GiB).toLocaleString('en', { maximumFractionDigits: bytes < 10 * GiB ? 2 : 0 });
}

import { Option } from 'commander';
import { printable } from '../host/printable.ts';
import { MiB } from '../kinds/quantity.ts';

export type Format = 'json' | 'yaml';

export const formatOption = () =>
  new Option('-o, --output <format>', 'print as data').choices(['json', 'yaml']);

export function linesOf(text: string): string[] {
  return text === '' ? [] : text.replace(/\r?\n$/, '').split(/\r?\n/);
}

/** Results go to stdout. */
export function print(...lines: string[]): void {
  process.stdout.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

/** Everything else goes to stderr. */
export function note(...lines: string[]): void {
  process.stderr.write(lines.map((line) => `${printable(line)}\n`).join(''));
}

/** Passes on a peer's output: whole to a pipe or a file, and to a terminal without what would steer it. */
export function relay(stream: { isTTY?: boolean; write(text: string): unknown }, text: string): void {
  stream.write(stream.isTTY ? text.replace(/[^\P{Cc}\n\t]/gu, '') : text);
}

export async function printData(value: unknown, format: Format): Promise<void> {
  // Who owns which field is noise to a reader, so it is left out, as kubectl does.
  const json = JSON.stringify(
    value,
    (key, field: unknown) => (key === 'managedFields' ? undefined : field),
    2,
  );
  const text = format === 'json' ? `${json}\n` : (await import('yaml')).stringify(JSON.parse(json));
  // Both formats leave these controls raw, and have them only between double quotes.
  process.stdout.write(
    text.replace(/[\u007f-\u009f]/g, (control) => `\\u00${control.charCodeAt(0).toString(16)}`),
  );
}

/** Rows with their columns lined up. `widths` carries over between calls, so that later rows line up too. */
export function columns(rows: string[][], widths: number[] = []): string[] {
  for (const row of rows)
    row.forEach((cell, index) => (widths[index] = Math.max(widths[index] ?? 0, cell.length)));
  return rows.map((row) =>
    row
      .map((cell, index) => cell.padEnd(widths[index] ?? 0))
      .join('   ')
      .trimEnd(),
  );
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

export function inMiB(bytes: number): string {
  return `${(bytes / MiB).toFixed(bytes < 10 * MiB ? 1 : 0)} MiB`;
}

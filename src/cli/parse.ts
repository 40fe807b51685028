import { existsSync, statSync } from 'node:fs';
import { isIPv4 } from 'node:net';
import { InvalidArgumentError } from 'commander';
import { DID_PATTERN, NAME_PATTERN } from '../kinds/names.ts';
import { formatSize, parseDuration, parseSize } from '../kinds/quantity.ts';
import { badInput } from './failure.ts';

// Parsers of flags and arguments. They run before anything is started or rented.

function expect<T>(value: T | undefined | false, hint: string): T {
  if (value === undefined || value === false) throw new InvalidArgumentError(hint);
  return value;
}

export function whole(min: number, max: number): (text: string) => number {
  return (text) => {
    const value = /^\d+$/.test(text) ? Number(text) : Number.NaN;
    return expect(value >= min && value <= max && value, `Give a whole number from ${min} to ${max}.`);
  };
}

export const port = whole(1, 65_535);

export function size(text: string): string {
  return formatSize(expect(parseSize(text), 'Give a size such as 512M or 4G. A bare number is MiB.'));
}

export function duration(text: string): number {
  return expect(parseDuration(text), 'Give a time such as 90s, 30m, 2h or 1h30m.');
}

export function durationOrNone(text: string): number {
  return /^0[smh]?$/.test(text) ? 0 : duration(text);
}

export function did(text: string): string {
  return expect(
    DID_PATTERN.test(text) && text,
    'Give a DID such as did:plc:abc123. To see some: tender get bidders',
  );
}

/** A DID, a handle with or without its "@", or a name. The daemon tells which. */
export function who(text: string): string {
  if (text.startsWith('did:')) return did(text);
  const word = text.replace(/^@/, '').toLowerCase();
  return expect(
    word.length <= 253 && NAME_PATTERN.test(word) && word,
    'Give a DID such as did:plc:abc123, or a handle such as alice.example.com.',
  );
}

export function name(text: string): string {
  const hint =
    'Use up to 253 lower-case letters, digits, "-" and ".", and begin and end with a letter or digit.';
  return expect(text.length <= 253 && NAME_PATTERN.test(text) && text, hint);
}

/** As in docker, a name alone passes on this shell's value. */
export function variable(text: string): [string, string] {
  const [, key = '', given] = /^([a-z_]\w*)(?:=(.*))?$/is.exec(text) ?? [];
  const value = given ?? (Object.hasOwn(process.env, key) ? process.env[key] : undefined);
  return [key, expect(key !== '' && value, 'Give NAME=VALUE, or the name of a variable that is set here.')];
}

/** For a repeatable flag of IPv4 ranges, which "none" empties. An address alone is a range of one. */
export function ranges(text: string, earlier: string[] = []): string[] {
  if (text === 'none') return [];
  const [, address = '', prefix = '32'] = /^([\d.]+)(?:\/([12]?\d|3[0-2]))?$/.exec(text) ?? [];
  return [
    ...earlier,
    expect(
      isIPv4(address) && `${address}/${prefix}`,
      'Give an IPv4 range such as 192.168.1.0/24, or "none".',
    ),
  ];
}

export function folder(text: string): string {
  return expect(existsSync(text) && statSync(text).isDirectory() && text, 'Give a folder that exists.');
}

/** For a flag that may be given several times. */
export function repeated<T>(parse: (text: string) => T): (text: string, earlier?: T[]) => T[] {
  return (text, earlier = []) => [...earlier, parse(text)];
}

/** Without "--", a flag meant for the program, as in `echo -n hi`, would be taken for one of ours. */
export function checkUnmixed(argv: string[]): void {
  const typed = process.argv.slice(process.argv.length - argv.length);
  if (argv.some((word, index) => word !== typed[index]))
    throw badInput(
      `it is unclear whose flags follow "${argv[0]}"`,
      'Put the flags for Tender first, then "--", then the command.',
    );
}

/** `KIND NAME`, `KIND/NAME` or, where there is a usual kind, `NAME`. */
export function objectName(first: string, second?: string, usual?: string): { kind: string; name?: string } {
  const [kind = '', inline, ...rest] = first.split('/');
  if (rest.length > 0 || (inline !== undefined && second !== undefined) || inline === '') {
    throw badInput(
      `"${[first, second].join(' ').trim()}" does not name one object`,
      'Write KIND/NAME or KIND NAME.',
    );
  }
  const given = inline ?? second;
  return given === undefined && usual ? { kind: usual, name: kind } : { kind, name: given };
}

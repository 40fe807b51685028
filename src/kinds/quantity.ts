export const MiB = 2 ** 20;
export const GiB = 2 ** 30;

/** Whole CPUs, and bytes of memory and disk. */
export interface Size {
  cpus: number;
  mem: number;
  disk: number;
}

/** Of a rental that names no sizes. */
export const DEFAULT_SIZE = { cpus: 1, mem: '1G', disk: '10G' } as const;

const SIZE = /^(\d+(?:\.\d+)?) ?(?:([kmgt])i?b?)?$/i;
const UNITS = ['K', 'M', 'G', 'T'];

/** Bytes in a size such as `512M`, `4g` or `4Gi`. Units are binary, and a bare number is MiB. */
export function parseSize(size: string | number): number | undefined {
  const match = SIZE.exec(String(size).trim());
  if (!match) return undefined;
  const [, amount, unit = 'M'] = match;
  const bytes = Math.ceil(Number(amount) * 1024 ** UNITS.indexOf(unit.toUpperCase())) * 1024;
  return bytes > 0 && Number.isSafeInteger(bytes) ? bytes : undefined;
}

/** Bytes in a size that a schema has already accepted. */
export function bytesOf(size: string | number): number {
  const bytes = parseSize(size);
  if (bytes === undefined) throw new RangeError(`not a size: ${size}`);
  return bytes;
}

export function sizeOf({
  cpus,
  mem,
  disk,
}: { cpus: number } & Record<'mem' | 'disk', string | number>): Size {
  return { cpus, mem: bytesOf(mem), disk: bytesOf(disk) };
}

/** The reverse of `sizeOf`: as objects and records hold it. */
export function writtenSize({ cpus, mem, disk }: Size): { cpus: number; mem: string; disk: string } {
  return { cpus, mem: formatSize(mem), disk: formatSize(disk) };
}

/** A whole number and one letter, which is all that other implementations parse. */
export function formatSize(bytes: number): string {
  const kib = Math.ceil(bytes / 1024);
  const power = Math.max(
    0,
    UNITS.findLastIndex((_, index) => kib > 0 && kib % 1024 ** index === 0),
  );
  return `${kib / 1024 ** power}${UNITS[power]}`;
}

const SECONDS_IN = { d: 86_400, h: 3600, m: 60, s: 1 };
const DURATION = /^(?:(\d+(?:\.\d+)?)d)?(?:(\d+(?:\.\d+)?)h)?(?:(\d+(?:\.\d+)?)m)?(?:(\d+)s?)?$/i;

/** Seconds in a duration such as `90s`, `2h` or `1h30m`. A bare number is seconds. */
export function parseDuration(duration: string | number): number | undefined {
  const text = String(duration).trim();
  // "1h30" could mean minutes or seconds.
  const amounts = /[dhm]\d+$/i.test(text) ? undefined : DURATION.exec(text)?.slice(1);
  if (!amounts) return undefined;
  const seconds = Object.values(SECONDS_IN).reduce((sum, unit, i) => sum + unit * Number(amounts[i] ?? 0), 0);
  return seconds >= 1 && seconds <= Number.MAX_SAFE_INTEGER ? Math.round(seconds) : undefined;
}

/** Exact, and in the form that a flag takes: `8h`, `1h30m`. */
export function formatSeconds(seconds: number): string {
  let left = seconds;
  const parts = Object.entries(SECONDS_IN).map(([name, unit]) => {
    const amount = Math.floor(left / unit);
    left -= amount * unit;
    return amount > 0 ? `${amount}${name}` : '';
  });
  return parts.join('') || '0s';
}

/** The largest unit of which there are at least two, as in a table of ages. */
export function formatDuration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  const [name, unit] = Object.entries(SECONDS_IN).find(([, size]) => seconds >= 2 * size) ?? ['s', 1];
  return `${Math.round(seconds / unit)}${name}`;
}

export function parsePorts(text: string): { from: number; to: number } | undefined {
  const [from = 0, to = 0] = /^(\d+)-(\d+)$/.exec(text)?.slice(1).map(Number) ?? [];
  return from >= 1 && from <= to && to <= 65_535 ? { from, to } : undefined;
}

// The arithmetic of a step plot. A sample holds from its time until the next one's. Times are in milliseconds.

export interface Timed {
  at: number;
}

export interface Span {
  from: number;
  to: number;
}

export type Scale = (value: number) => number;

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;
const TIME_STEPS = [
  ...[5, 10, 15, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12, 24].map((count) => count * HOUR),
];

export function linear(domain: Span, range: Span): Scale {
  const length = domain.to - domain.from || 1;
  return (value) => range.from + ((value - domain.from) / length) * (range.to - range.from);
}

/** The last `longest` before `now`, but no more than there are samples for, so that a young cluster fills the plot. */
export function spanOf(samples: readonly Timed[], now: number, longest: number): Span {
  // The server's clock may be ahead of the browser's.
  const to = Math.max(now, samples.at(-1)?.at ?? now);
  const known = to - (samples[0]?.at ?? to);
  return { from: to - Math.min(longest, Math.max(known, MINUTE)), to };
}

/** The samples that hold at some time from `from` on. One that began earlier is moved up to it. */
export function since<T extends Timed>(samples: readonly T[], from: number): T[] {
  const first = Math.max(0, indexAt(samples, from));
  return samples.slice(first).map((sample) => (sample.at < from ? { ...sample, at: from } : sample));
}

/** Of the sample that holds at a time, or -1 before the first. */
export function indexAt(samples: readonly Timed[], time: number): number {
  return samples.findLastIndex(({ at }) => at <= time);
}

/** Round whole numbers from 0, at most four, of which the last is `most` or more. */
export function countTicks(most: number): number[] {
  const top = Math.max(1, most);
  for (let power = 1; ; power *= 10) {
    const step = [power, 2 * power, 5 * power].find((each) => top <= 3 * each);
    if (step) return Array.from({ length: Math.ceil(top / step) + 1 }, (_, index) => index * step);
  }
}

/** Up to `most` times that are round on a clock which is `offset` ahead of UTC. */
export function timeTicks(
  { from, to }: Span,
  most: number,
  offset: number,
): { times: number[]; step: number } {
  const least = (to - from + 1) / Math.max(1, most);
  const step = TIME_STEPS.find((each) => each >= least) ?? Math.ceil(least / (24 * HOUR)) * 24 * HOUR;
  const first = Math.ceil((from + offset) / step) * step - offset;
  const length = Math.floor((to - first) / step) + 1;
  return { times: Array.from({ length }, (_, index) => first + index * step), step };
}

/** SVG paths: the steps up to `end`, and the area between them and zero. */
export function steps(
  points: readonly (Timed & { value: number })[],
  end: number,
  x: Scale,
  y: Scale,
): { line: string; area: string } {
  const [first, ...rest] = points.filter(({ value }, index) => value !== points[index - 1]?.value);
  if (!first) return { line: '', area: '' };
  const turns = rest.map(({ at, value }) => `H${short(x(at))}V${short(y(value))}`).join('');
  const line = `M${short(x(first.at))} ${short(y(first.value))}${turns}H${short(x(end))}`;
  return { line, area: `${line}V${short(y(0))}H${short(x(first.at))}Z` };
}

function short(coordinate: number): number {
  return Math.round(coordinate * 10) / 10;
}

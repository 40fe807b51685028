import { spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';

/** The same for every program, floors included. A variable such as NODE_EXTRA_CA_CERTS would triple Node's start-up. */
export const ENV = { PATH: process.env.PATH, HOME: process.env.HOME, TENDER_CACHE: process.env.TENDER_CACHE };

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2;
}

/** Runs a program to its end. Throws if it does not exit with `expected`. */
export async function run(
  [program = '', ...args]: string[],
  options: SpawnOptions & { expected?: number } = {},
) {
  const began = performance.now();
  const child = spawn(program, args, { env: ENV, stdio: ['ignore', 'pipe', 'pipe'], ...options });
  const output = { stdout: '', stderr: '' };
  child.stdout?.on('data', (chunk: Buffer) => (output.stdout += String(chunk)));
  child.stderr?.on('data', (chunk: Buffer) => (output.stderr += String(chunk)));
  const [code] = (await once(child, 'close')) as [number];
  if (code !== (options.expected ?? 0))
    throw new Error(`${[program, ...args].join(' ')} exited with ${code}: ${output.stderr}`);
  return { ms: performance.now() - began, ...output };
}

/** The median of each measure. They take turns, so that a busy moment weighs on a figure and its floor alike. */
export async function medians<Name extends string>(
  rounds: number,
  measures: Record<Name, () => Promise<number>>,
): Promise<Record<Name, number>> {
  const names = Object.keys(measures) as Name[];
  const samples = names.map((): number[] => []);
  for (let round = 0; round < rounds; round++) {
    for (const [index, name] of names.entries()) samples[index]?.push(await measures[name]());
  }
  return Object.fromEntries(names.map((name, index) => [name, median(samples[index] ?? [])])) as Record<
    Name,
    number
  >;
}

export interface Figure {
  what: string;
  value: number;
  unit: string;
  floor?: { value: number; of: string };
  /** The most that it should be. */
  target?: number;
  /** Whether the target is instead the least that it should be. */
  moreIsBetter?: boolean;
}

export function show(figures: Figure[]): void {
  for (const { what, value, unit, floor, target, moreIsBetter } of figures) {
    const amount = (number: number) => `${number.toFixed(number < 1 ? 2 : number < 10 ? 1 : 0)} ${unit}`;
    const meets = (bound: number) => (moreIsBetter ? value >= bound : value <= bound);
    const verdict =
      target === undefined ? '' : `target ${amount(target)}: ${meets(target) ? 'met' : 'MISSED'}`;
    const times = floor?.value ? `${(value / floor.value).toFixed(2)} x` : 'beside';
    const ratio = floor ? `${times} ${amount(floor.value)} (${floor.of})` : '';
    console.log(`${what.padEnd(40)}${amount(value).padStart(10)}   ${verdict.padEnd(26)}${ratio}`.trimEnd());
  }
}

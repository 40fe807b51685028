import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { createContext, Script } from 'node:vm';
import fc from 'fast-check';
import { TenderError } from '../../src/host/errors.ts';

/** One parser or decoder, with its inputs and what must hold for each. */
export interface Target {
  name: string;
  /** How many times dearer an input is than the usual. `npm test` tries that many times fewer. */
  cost: number;
  run(options: RunOptions): Promise<Outcome>;
}

export interface RunOptions {
  seed: number;
  runs: number;
  /** Whether an input fails by taking more processor time than its length explains. */
  isTimed?: boolean;
}

export interface Outcome {
  tried: number;
  /** The shrunk input, and what went wrong. */
  failure?: string;
}

const HANG_MS = 20_000;
const SHRINKING_MS = 5000;
/** Several times what the YAML library takes, which is our slowest. A quadratic parser is far over it at 100 kB. */
const allowedMs = (length: number) => 300 + length / 50;

export function target<T>(
  name: string,
  inputs: fc.Arbitrary<T>,
  check: (input: T) => unknown,
  cost = 1,
): Target {
  async function cpuMsOf(input: T): Promise<number> {
    const before = process.cpuUsage();
    await interruptible(() => check(input));
    return process.cpuUsage(before).user / 1000;
  }

  async function run({ seed, runs, isTimed }: RunOptions): Promise<Outcome> {
    let failedAt = Infinity;
    const property = fc.asyncProperty(inputs, async (input) => {
      if (performance.now() > failedAt + SHRINKING_MS) return;
      try {
        const limit = isTimed ? allowedMs(lengthOf(input)) : Infinity;
        // Twice, since the first time may have loaded a module or collected garbage.
        if ((await cpuMsOf(input)) > limit && (await cpuMsOf(input)) > limit)
          assert.fail(`${lengthOf(input)} bytes took over ${Math.round(limit)} ms`);
      } catch (error) {
        failedAt = Math.min(failedAt, performance.now());
        throw error;
      }
    });
    const details = await fc.check(property, { seed, numRuns: runs, timeout: HANG_MS });
    if (!details.failed) return { tried: details.numRuns };
    const input = inspect(details.counterexample?.[0], { depth: 8, maxStringLength: 2000 });
    const why = inspect(details.errorInstance, { depth: 1, maxStringLength: 200 }).slice(0, 2000);
    return { tried: details.numRuns, failure: `${name}, seed ${seed}\ninput: ${input}\n${why}` };
  }
  return { name, cost, run };
}

const context = createContext();
const call = new Script('work()');

/** No timer can stop a loop or a regular expression that never yields, but this can. */
function interruptible(work: () => unknown): unknown {
  context.work = work;
  return call.runInContext(context, { timeout: HANG_MS, displayErrors: false });
}

function lengthOf(input: unknown): number {
  if (typeof input === 'string' || input instanceof Uint8Array) return input.length;
  if (typeof input !== 'object' || input === null) return 1;
  return Object.values(input).reduce((sum: number, part) => sum + lengthOf(part), 1);
}

/** A bare `assert` would parse the source to quote it, at each step of shrinking, and under tsx quote the wrong line. */
export function must(holds: unknown): asserts holds {
  if (!holds) throw new Error('the property does not hold');
}

/** What `read` returns, or undefined if it refuses with one of these reasons. Any other error fails the property. */
export function orRefused<T>(reasons: string[], read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    return refusedWith(reasons)(error);
  }
}

/** The same, for a promise's `catch`. */
export function refusedWith(reasons: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof TenderError && reasons.includes(error.reason))) throw error;
  };
}

/** For references, and for decoders whose callers take any error for "malformed". */
export function orNothing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export async function inFolder<T>(work: (folder: string) => T | Promise<T>): Promise<T> {
  const folder = mkdtempSync(join(tmpdir(), 'tender-fuzz-'));
  try {
    return await work(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

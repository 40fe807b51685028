import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { orRefused, target } from './fuzz/harness.ts';
import { damagedText } from './fuzz/inputs.ts';
import { TARGETS } from './fuzz/targets.ts';

const [SEED, RUNS] = [1, 60];

it.each(TARGETS)('$name', async ({ run, cost }) => {
  const runs = Math.ceil(RUNS / cost);
  expect(await run({ seed: SEED, runs })).toEqual({ tried: runs });
});

describe('the harness', () => {
  it('finds an undeclared error, and shows the seed and the shrunk input', async () => {
    const lengthIn = (text: string) => orRefused(['Invalid'], () => Buffer.from(text).readUInt32BE());
    const { failure } = await target('length', damagedText(['abcdef']), lengthIn).run({ seed: 7, runs: 200 });
    expect(failure).toMatch(/^length, seed 7\ninput: '.{0,3}'\nRangeError/);
  });

  it('finds a rejection', async () => {
    const rejecting = target('later', fc.nat(), () => Promise.reject(new TypeError('no')));
    expect((await rejecting.run({ seed: 7, runs: 1 })).failure).toContain('input: 0\nTypeError: no');
  });
});

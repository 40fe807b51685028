import fc from 'fast-check';
import { expect, test } from 'vitest';
import { countTicks, indexAt, linear, since, spanOf, steps, timeTicks } from './geometry.ts';

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const SEEDED = { seed: 8, numRuns: 200 };
const points = (...pairs: [number, number][]) => pairs.map(([at, value]) => ({ at, value }));

test('a value holds until the next, and the last until the end', () => {
  const x = linear({ from: 0, to: 10 }, { from: 0, to: 100 });
  const y = linear({ from: 0, to: 2 }, { from: 40, to: 0 });
  expect(steps(points([1, 0], [2, 2], [3, 2], [5, 1]), 10, x, y)).toEqual({
    line: 'M10 40H20V0H50V20H100',
    area: 'M10 40H20V0H50V20H100V40H10Z',
  });
  expect(steps([], 10, x, y)).toEqual({ line: '', area: '' });
});

test('a step that began before the plot is cut, not lost', () => {
  const all = points([0, 1], [10, 2], [20, 3]);
  expect(since(all, 15)).toEqual(points([15, 2], [20, 3]));
  expect(since(all, 10)).toEqual(points([10, 2], [20, 3]));
  expect(since(all, 99)).toEqual(points([99, 3]));
  expect(since(all, -5)).toEqual(all);
  expect([-1, 0, 9, 10, 99].map((time) => indexAt(all, time))).toEqual([-1, 0, 0, 1, 2]);
});

test('the span is what is known, from a minute to the longest, and never ends before a sample', () => {
  const now = 100 * HOUR;
  expect(spanOf([], now, HOUR)).toEqual({ from: now - MINUTE, to: now });
  expect(spanOf([{ at: now - 5 * MINUTE }], now, HOUR).from).toBe(now - 5 * MINUTE);
  expect(spanOf([{ at: 0 }], now, HOUR).from).toBe(now - HOUR);
  expect(spanOf([{ at: now + 500 }], now, HOUR).to).toBe(now + 500);
});

test('the ticks of a count are few, whole, and reach it', () => {
  expect([0, 3, 4, 7, 200].map(countTicks)).toEqual([
    [0, 1],
    [0, 1, 2, 3],
    [0, 2, 4],
    [0, 5, 10],
    [0, 100, 200],
  ]);
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 1e6 }), (most) => {
      const ticks = countTicks(most);
      expect(ticks.length).toBeLessThanOrEqual(4);
      expect(ticks.at(-1)).toBeGreaterThanOrEqual(most);
      expect(ticks.at(-2)).toBeLessThan(most);
    }),
    SEEDED,
  );
});

test('the ticks of time fit, and are round on the local clock', () => {
  const india = 5.5 * HOUR;
  expect(timeTicks({ from: 0, to: 3 * HOUR }, 4, india).times).toEqual(
    [0.5, 1.5, 2.5].map((at) => at * HOUR),
  );
  const spans = [
    fc.nat(2e9),
    fc.integer({ min: MINUTE, max: 500 * HOUR }),
    fc.integer({ min: 2, max: 12 }),
  ] as const;
  fc.assert(
    fc.property(...spans, (from, length, most) => {
      const { times, step } = timeTicks({ from, to: from + length }, most, india);
      expect(times.length).toBeLessThanOrEqual(most);
      expect(times.filter((at) => at < from || at > from + length || (at + india) % step !== 0)).toEqual([]);
    }),
    SEEDED,
  );
});

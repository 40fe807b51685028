import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatDuration, formatSize, GiB, MiB, parseDuration, parseSize } from './quantity.ts';

test('sizes are binary, and a bare number is MiB', () => {
  expect(['1K', 512, '4g', '4 GiB', '1.5G', '8191T'].map(parseSize)).toEqual([
    1024,
    512 * MiB,
    4 * GiB,
    4 * GiB,
    1.5 * GiB,
    8191 * 1024 * GiB,
  ]);
  expect(['', 0, '-1G', 'lots', '1e3', '1,5G', '8192T', NaN].filter(parseSize)).toEqual([]);
});

test('a formatted size is a whole number and a letter, rounded up to a KiB', () => {
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 2 ** 50 }), (bytes) => {
      expect(formatSize(bytes)).toMatch(/^\d+[KMGT]$/);
      expect(parseSize(formatSize(bytes))).toBe(Math.ceil(bytes / 1024) * 1024);
    }),
    { seed: 1 },
  );
});

test('durations add their parts, and refuse what is ambiguous or endless', () => {
  expect([1, '90s', '1h30m', '1.5d'].map(parseDuration)).toEqual([1, 90, 5400, 129_600]);
  expect(['', '0', '1h30', '1m1h', '-1s', '9'.repeat(400)].filter(parseDuration)).toEqual([]);
});

test('an age is shown in the largest unit of which there are two', () => {
  expect([-5, 119_000, 120_000, 7_200_000, 172_800_000].map(formatDuration)).toEqual([
    '0s',
    '119s',
    '2m',
    '2h',
    '2d',
  ]);
});

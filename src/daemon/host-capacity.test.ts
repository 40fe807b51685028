import { tmpdir } from 'node:os';
import { expect, test } from 'vitest';
import { bytesOf, GiB } from '../kinds/quantity.ts';
import { hostCapacity } from './host-capacity.ts';

test('a dozen default rentals fit', () => {
  const { capacity, overcommit } = hostCapacity(tmpdir());
  expect(capacity.cpus * overcommit.cpus).toBeGreaterThanOrEqual(12);
  expect(bytesOf(capacity.mem) * overcommit.mem).toBeGreaterThanOrEqual(12 * GiB);
  expect(bytesOf(capacity.disk) * overcommit.disk).toBeGreaterThanOrEqual(120 * GiB);
});

import { expect, test } from 'vitest';
import { sizeOf } from '../kinds/quantity.ts';
import { Capacity } from './capacity.ts';

const size = (cpus, mem = '1G') => sizeOf({ cpus, mem, disk: '1G' });
const limits = { capacity: { cpus: 2, mem: '4G', disk: '10G' }, overcommit: { cpus: 1.5, mem: 1, disk: 1 } };

test('overcommit stretches the sum, and never one guest', () => {
  const capacity = new Capacity(limits);
  expect(capacity.exceeded(size(2))).toBeUndefined();
  expect(capacity.exceeded(size(3))).toBe('2 CPUs');
  capacity.reserve('a', size(2));
  expect(capacity.shortage('b', size(1, '3G'))).toBeUndefined();
  expect(capacity.shortage('b', size(2))).toBe('has 1 CPU left');
  expect(capacity.shortage('b', size(1, '4G'))).toBe('has 3G of memory left');
});

test('a reservation counts once, and never against itself', () => {
  const capacity = new Capacity({ ...limits, maxConcurrentGuests: 1 });
  capacity.reserve('a', size(1));
  capacity.reserve('a', size(1));
  expect(capacity.shortage('a', size(1))).toBeUndefined();
  expect(capacity.shortage('b', size(1))).toContain('limit of guests');
  capacity.free('a');
  expect(capacity.shortage('b', size(2))).toBeUndefined();
});

test("a renter's cap bounds one guest, and the sum of its own and its operator's", () => {
  const capacity = new Capacity({ ...limits, perRenter: { mem: '2G' } });
  expect(capacity.exceeded(size(1, '3G'))).toBe('2G of memory');
  capacity.reserve('a', size(1), ['agent', 'boss']);
  expect(capacity.overCap('b', size(1), ['agent', 'boss'])).toBeUndefined();
  expect(capacity.overCap('b', size(1, '2G'), ['other'])).toBeUndefined();
  expect(capacity.overCap('b', size(1, '2G'), ['sibling', 'boss'])).toBe(
    'allows each renter 2G of memory, and your operator boss and its agents have 1G of memory',
  );
});

import { expect, test, vi } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { Lifetime } from './lifetime.ts';

function setUp() {
  const parts = {
    clock: new FakeClock(),
    idleMs: 100,
    contracts: vi.fn(() => []),
    clusters: vi.fn(() => []),
    isBusy: vi.fn(),
    leave: vi.fn(),
  };
  const lifetime = new Lifetime(parts);
  lifetime.touch();
  return { ...parts, lifetime };
}

test('it leaves once idle, and a touch, a contract, a cluster or a client puts that off', async () => {
  const { clock, lifetime, contracts, clusters, isBusy, leave } = setUp();
  await clock.advance(99);
  lifetime.touch();
  contracts.mockReturnValueOnce(['a']);
  clusters.mockReturnValueOnce(['b']);
  isBusy.mockReturnValueOnce(true);
  await clock.advance(399);
  expect(leave).not.toHaveBeenCalled();
  await clock.advance(1);
  expect(leave).toHaveBeenCalledOnce();
});

test('once pinned it leaves only when told to, and with machines rented only if they are kept', () => {
  const { clock, lifetime, contracts, leave } = setUp();
  lifetime.pin();
  lifetime.touch();
  expect(clock.pending).toEqual([]);
  contracts.mockReturnValue([...'abcdefg']);
  expect(() => lifetime.end({ keep: false })).toThrow('a, b, c, d, e and 2 more');
  lifetime.end({ keep: true });
  expect(leave).toHaveBeenCalledOnce();
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { HOUR, MINUTE, timestamp } from '../host/clock.ts';
import { GiB } from '../kinds/quantity.ts';
import { rentalOf, tally } from './usage.ts';

const [RENTER, SELLER] = ['did:web:renter.test', 'did:web:seller.test'];
const DAY = 24 * HOUR;
const NOON = Date.parse('2028-02-28T12:00:00Z');
const EVER = { since: -Infinity, until: NOON + 1000 * DAY };
const ADDITIVE = ['rentals', 'hours', 'cpuHours', 'memGibHours', 'diskGibHours'];

const record = (did, name, value) => ({ uri: `at://${did}/com.example.test/${name}`, cid: name, value });
const at = (offset) => (typeof offset === 'number' ? timestamp(NOON + offset) : (offset ?? undefined));

/** Times are offsets from noon, or null for none. */
function rental({ accept = 0, receipt = 0, expiry = 9 * HOUR, release, termination, size } = {}) {
  return rentalOf({
    vm: record(RENTER, 'vm', { ...size, expiresAt: at(expiry) }),
    accept: record(RENTER, 'accept', { createdAt: at(accept) }),
    receipt: record(SELLER, 'receipt', { createdAt: at(receipt) }),
    release: release && record(RENTER, 'delete', { createdAt: at(release) }),
    termination: termination && record(SELLER, 'end', { observedAt: at(termination), createdAt: at(DAY) }),
  });
}

test.each([
  ['the release, though the bidder confirms it later', { release: HOUR, termination: 5 * HOUR }, 0, HOUR],
  ['the termination, though it is released later', { release: 3 * HOUR, termination: HOUR }, 0, HOUR],
  ['the expiry, though both come later', { release: 10 * HOUR, termination: 11 * HOUR }, 0, 9 * HOUR],
  ['a day after the accept, with no expiry', { expiry: null, receipt: MINUTE }, MINUTE, DAY],
  ['a day after the receipt, with no other time', { expiry: null, accept: null, receipt: 1 }, 1, DAY + 1],
  ['its expiry, from the accept if the receipt has no time', { accept: 5, receipt: null }, 5, 9 * HOUR],
  ['its start, if the release is dated up to an hour before', { release: -HOUR }, 0, 0],
  ['its expiry, if the accept is dated up to an hour late', { accept: HOUR }, 0, 9 * HOUR],
])('a rental ends at %s', (_, times, start, end) => {
  expect(rental(times)).toMatchObject({ start: NOON + start, end: NOON + end });
});

test.each([
  [{ accept: null, receipt: null }, 'receipt has no time'],
  [{ accept: HOUR + 1 }, 'receipt is dated over an hour before its accept'],
  [{ release: -HOUR - 1 }, 'delete ends the rental over an hour before'],
  [{ termination: -HOUR - 1 }, 'end ends the rental over an hour before'],
  [{ release: '2028-02-28T12:59:60Z' }, 'delete has a time that cannot be read'],
  [{ size: { mem: 'lots' } }, 'vm has a size that cannot be read'],
])('%j is no rental', (times, fault) => {
  expect(() => rental(times)).toThrow(fault);
});

test("a request with no sizes has the protocol's", () => {
  expect(rental()).toMatchObject({ cpus: 2, mem: 4 * GiB, disk: 50 * GiB });
});

test('a rental is cut at the edges of days and months, and counted where it began', () => {
  const rentals = [rental({ expiry: 42 * HOUR, size: { cpus: 2, mem: '512M', disk: '10G' } })];
  const brief = (period, by) =>
    tally(rentals, 'rented', period, by).rows.map((row) => [row.period, row.rentals, row.running, row.hours]);
  expect(brief(EVER, 'day')).toEqual([
    ['2028-02-28', 1, 1, 12],
    ['2028-02-29', 0, 1, 24],
    ['2028-03-01', 0, 0, 6],
  ]);
  expect(brief({ since: NOON + HOUR, until: NOON + 38 * HOUR }, 'month')).toEqual([
    ['2028-02', 0, 1, 35],
    ['2028-03', 0, 1, 2],
  ]);
  expect(brief({ since: NOON + 42 * HOUR, until: EVER.until })).toEqual([]);
  expect(brief({ since: 0, until: NOON })).toEqual([]);
  expect(tally(rentals, 'sold', EVER).rows).toEqual([
    { peer: RENTER, rentals: 1, running: 0, hours: 42, cpuHours: 84, memGibHours: 21, diskGibHours: 420 },
  ]);
});

// Half of the times are whole half days, so that rentals and periods often meet at midnight and at each other's edges.
const span = fc.oneof(
  fc.integer({ min: 0, max: 40 * DAY }),
  fc.nat(6).map((halves) => halves * 12 * HOUR),
);
const rentals = fc.array(
  fc
    .record({
      requester: fc.constantFrom('r1', 'r2'),
      bidder: fc.constantFrom('b1', 'b2'),
      after: span,
      length: span,
      cpus: fc.integer({ min: 1, max: 64 }),
      mem: fc.integer({ min: 1, max: 2 ** 40 }),
      disk: fc.integer({ min: 1, max: 2 ** 45 }),
    })
    .map(({ after, length, ...rest }) => ({ ...rest, start: NOON + after, end: NOON + after + length })),
  { maxLength: 12 },
);
const edges = fc
  .tuple(span, span, span)
  .map((all) => all.map((each) => NOON + each).toSorted((a, b) => a - b));
const unit = fc.constantFrom(undefined, 'day', 'month');
const options = { seed: 1, numRuns: 200 };

function expectSum(parts, whole) {
  for (const name of ADDITIVE) {
    const sum = parts.reduce((total, part) => total + part[name], 0);
    expect(Math.abs(sum - whole[name]), name).toBeLessThanOrEqual(whole[name] * 1e-12);
  }
}

test('rows add up to the total, and two periods to the one that they make up', () => {
  const property = fc.property(rentals, edges, unit, (all, [since, cut, until], by) => {
    const { rows, total } = tally(all, 'rented', { since, until }, by);
    expectSum(rows, total);
    const halves = [
      { since, until: cut },
      { since: cut, until },
    ];
    expectSum(
      halves.flatMap((half) => tally(all, 'rented', half, by).rows),
      total,
    );
    expect(tally(all, 'rented', EVER, by).total.rentals).toBe(all.length);
  });
  fc.assert(property, options);
});

test('both sides get exactly the same figures, whatever else they traded and in whatever order', () => {
  const property = fc.property(rentals, edges, unit, (all, [since, , until], by) => {
    const view = (own, side, peer) =>
      tally(own, side, { since, until }, by)
        .rows.filter((row) => row.peer === peer)
        .map((row) => ({ ...row, peer: undefined }));
    const rented = all.filter(({ requester }) => requester === 'r1');
    const sold = all.filter(({ bidder }) => bidder === 'b1').toReversed();
    expect(view(rented, 'rented', 'b1')).toEqual(view(sold, 'sold', 'r1'));
  });
  fc.assert(property, options);
});

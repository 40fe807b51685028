import { expect, test } from 'vitest';
import { biddersToAvoid, setbacksOf } from './setbacks.ts';
import { FRESH } from './state.ts';

const at = (seconds) => new Date(seconds * 1000).toISOString();
const failed = (name, more = {}) => ({ metadata: { name }, status: { ending: { bidder: 'a' }, ...more } });

test('each failure in a row doubles the pause up to five minutes, and is counted once', () => {
  let state = FRESH;
  let now = 0;
  const pauses = [];
  for (let round = 0; round < 7; round++) {
    const nodes = [failed(`x${round}`), failed(`y${round}`)];
    state = setbacksOf(setbacksOf(state, nodes, now), nodes, now + 1);
    pauses.push((Date.parse(state.backoffUntil) - now) / 1000);
    now = Date.parse(state.backoffUntil);
  }
  expect(pauses).toEqual([15, 30, 60, 120, 240, 300, 300]);
});

test('a node that had worked is replaced at once, and one that joins and lasts clears the record', () => {
  const lost = setbacksOf(FRESH, [failed('x', { joinedAt: at(1) })], 10_000);
  expect(lost).toMatchObject({ failures: 1, backoffUntil: undefined });
  const again = setbacksOf(lost, [failed('y')], 20_000);
  expect(again.backoffUntil).toBe(at(50));
  const joined = { metadata: { name: 'z' }, status: { joinedAt: at(21) } };
  expect(setbacksOf(again, [joined], 140_999)).toMatchObject({ failures: 2, backoffUntil: undefined });
  expect(setbacksOf(again, [joined], 141_000).failures).toBe(0);
});

test('nodes that die as soon as they have joined are not rented without pause', () => {
  const first = setbacksOf(FRESH, [failed('x', { joinedAt: at(1) })], 2000);
  const joined = setbacksOf(first, [{ metadata: { name: 'y' }, status: { joinedAt: at(5) } }], 5000);
  const died = failed('y', { joinedAt: at(5), ending: { at: at(6) } });
  expect(setbacksOf(joined, [died], 6000).backoffUntil).toBe(at(36));
});

test('a bidder that failed is avoided for two minutes, unless there is no other', () => {
  const state = setbacksOf(FRESH, [failed('x')], 0);
  expect(biddersToAvoid(setbacksOf(state, [], 119_999), ['a', 'b'])).toEqual(['a']);
  expect(biddersToAvoid(state, ['a'])).toBeUndefined();
  expect(biddersToAvoid(setbacksOf(state, [], 120_000), ['a', 'b'])).toBeUndefined();
});

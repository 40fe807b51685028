import { expect, test } from 'vitest';
import { HOUR, timestamp } from '../host/clock.ts';
import { nextBidStep } from './bid-step.ts';

function at(phase, { metadata = {}, spec = {}, now = 0 } = {}) {
  const status = { phase, observedGeneration: 1, openUntil: timestamp(HOUR) };
  return nextBidStep(
    { metadata: { generation: 1, ...metadata }, spec: { askedAt: timestamp(0), ...spec }, status },
    now,
  );
}

test.each([
  ['Pending', 'judge', 'lapse', 'retire'],
  ['Offered', 'await', 'lapse', 'retire'],
  ['Reserved', 'fulfil', 'fulfil', 'fulfil'],
  ['Won', 'tend', 'tend', 'tend'],
  ['Declined', 'retire', 'retire', 'retire'],
  ['Ended', 'retire', 'retire', 'retire'],
])('a %s Bid: %s now, %s much later, %s once deleted', (phase, now, later, deleted) => {
  expect(at(phase)).toBe(now);
  expect(at(phase, { now: HOUR })).toBe(later);
  expect(at(phase, { metadata: { deletionTimestamp: timestamp(0) } })).toBe(deleted);
});

test('an accept counts until the bid closes', () => {
  expect(at('Offered', { spec: { accept: {} }, now: HOUR - 1 })).toBe('reserve');
  expect(at('Offered', { spec: { accept: {} }, now: HOUR })).toBe('lapse');
});

test('asking again reopens a decline, and never a refusal', () => {
  expect(at('Declined', { metadata: { generation: 2 } })).toBe('judge');
  expect(at('Refused', { metadata: { generation: 2 } })).toBe('retire');
});

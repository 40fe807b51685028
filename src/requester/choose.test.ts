import { expect, test } from 'vitest';
import { choose } from './choose.ts';

const bid = (did, cost) => ({
  did,
  verdict: 'considered',
  cost,
  offer: { bid: { uri: did }, free: cost === 0 },
});
const no = (reason, next) => ({ did: reason, verdict: 'declined', reason, message: 'says no', next });

test('a free bid wins at once, and the cheapest only when all have answered', () => {
  expect(choose([bid('a', 2), bid('b', 0)], false).winner.did).toBe('b');
  expect(choose([bid('a', 2), bid('b', 1)], false)).toEqual({ do: 'wait' });
  expect(choose([bid('a', 2), bid('b', 1), no('Full')], true).winner.did).toBe('b');
});

test('the nearest miss explains a failure', () => {
  const reasons = [
    'Full',
    'HostUnfit',
    'Untrusted',
    'TrustUnknown',
    'OperatorOnly',
    'TooLarge',
    'constructor',
    'NoBid',
    'Denied',
  ];
  for (const [index, reason] of reasons.entries()) {
    const answers = [...reasons.slice(index), 'Offline'].toReversed().map((each) => no(each));
    expect(choose(answers, true).failure).toMatchObject({ reason, next: expect.any(String) });
  }
  expect(choose([], true).failure.reason).toBe('NoBidders');
});

test("a bidder's own advice comes before the general one", () => {
  expect(choose([no('Full', 'Come back at six.')], true).failure.next).toBe('Come back at six.');
});

import { expect, test } from 'vitest';
import { conditionsFor, shorten } from './conditions.ts';

test('a message of over 4000 bytes keeps both its ends, also in a condition', () => {
  const [head, tail] = ['é'.repeat(1000), 'z'.repeat(2000)];
  expect(shorten(head + tail)).toBe(head + tail);
  const message = `${head}-${tail}`;
  const [condition] = conditionsFor([{ type: 'Ready', holds: false, reason: 'Failed', message }], [], 0);
  expect([shorten(message), condition.message]).toEqual(Array(2).fill(`${head} [...] ${tail}`));
});

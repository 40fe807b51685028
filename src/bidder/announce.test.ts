import { expect, test } from 'vitest';
import { endWith } from './announce.ts';

test.each([
  ['', 'why\n'],
  ['a', 'a\nwhy\n'],
  ['a\n', 'a\nwhy\n'],
])('%j gets a last line of its own', (output, expected) => {
  expect(endWith(output, 'why')).toBe(expected);
});

test('output at its cap gives way to the line, by whole characters', () => {
  const ended = endWith('\u{1F600}'.repeat(16_384), 'why');
  expect(ended).toBe(`${'\u{1F600}'.repeat(16_382)}\nwhy\n`);
  expect(Buffer.byteLength(endWith('x'.repeat(65_536), 'why'))).toBe(65_536);
});

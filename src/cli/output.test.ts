import { expect, test } from 'vitest';
import { relay } from './output.ts';

const OUTPUT = 'a\tb\n\u001b]0;title\u0007\r\u009b2J\0é\u007f\n';

test.each([
  ['a terminal without control characters', true, 'a\tb\n]0;title2Jé\n'],
  ['a pipe as it is', undefined, OUTPUT],
])("a peer's output reaches %s", (_title, isTTY, expected) => {
  const written = [];
  relay({ isTTY, write: (text) => written.push(text) }, OUTPUT);
  expect(written).toEqual([expected]);
});

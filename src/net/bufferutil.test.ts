import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { mask, unmask } from './bufferutil.ts';

const KEY = Buffer.from([0x01, 0x82, 0x43, 0xf4]);
const masked = (bytes) => bytes.map((byte, at) => byte ^ KEY[at % 4]);

/** Every alignment, with lengths on both sides of a word and one of many words. */
const SPANS = [0, 1, 2, 3, 4, 5, 6, 7].flatMap((offset) =>
  [0, 1, 3, 7, 8, 9, 15, 16, 17, 1001].map((length) => [offset, offset + length]),
);

test('unmasking follows RFC 6455, and leaves the bytes on either side alone', () => {
  for (const [start, end] of SPANS) {
    const bytes = randomBytes(1024);
    const expected = Buffer.from(bytes);
    expected.set(masked(bytes.subarray(start, end)), start);
    unmask(bytes.subarray(start, end), KEY);
    expect(bytes.toString('hex')).toBe(expected.toString('hex'));
  }
});

test('masking writes to another buffer, or in place', () => {
  for (const [start, end] of SPANS) {
    const [source, output] = [randomBytes(end - start), Buffer.alloc(1024)];
    const expected = Buffer.alloc(1024);
    expected.set(masked(source), start);
    mask(source, KEY, output, start, source.length);
    expect(output.toString('hex')).toBe(expected.toString('hex'));
    mask(source, KEY, source, 0, source.length);
    expect(source.toString('hex')).toBe(expected.toString('hex', start, end));
  }
});

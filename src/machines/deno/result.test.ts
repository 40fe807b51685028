import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_SANDBOX_OUTPUT } from '../../kinds/sandbox.ts';
import { cutText } from './result.ts';

test('whatever bytes lie across the cap, the text is as much of the start as fits', () => {
  const ends = fc.oneof(
    fc.uint8Array(),
    fc.string({ unit: 'binary' }).map((text) => Buffer.from(text)),
  );
  fc.assert(
    fc.property(fc.nat(8), ends, (room, end) => {
      const bytes = Buffer.concat([Buffer.alloc(MAX_SANDBOX_OUTPUT - room, 'a'), end]);
      const [whole, text] = [bytes.toString(), cutText(bytes)];
      const [next] = whole.slice(text.length);
      expect(whole.startsWith(text) && text.isWellFormed()).toBe(true);
      expect(Buffer.byteLength(text)).toBeLessThanOrEqual(MAX_SANDBOX_OUTPUT);
      expect(next ? Buffer.byteLength(text + next) : Infinity).toBeGreaterThan(MAX_SANDBOX_OUTPUT);
    }),
  );
});

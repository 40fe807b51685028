import fc from 'fast-check';
import { expect, test } from 'vitest';
import { bundleOf, MAX_BUNDLE_BYTES, parseBundle } from './secret-bundle.ts';

const file = (fields) => JSON.stringify([{ path: '/a', value: 's3cret', ...fields }]);

test('any bytes come back as they were', () => {
  fc.assert(
    fc.property(fc.uint8Array(), (bytes) => {
      const [{ value, encoding }] = bundleOf([['/a', bytes]]);
      expect(Buffer.from(value, encoding)).toEqual(Buffer.from(bytes));
    }),
  );
});

test.each([
  [undefined, '0600'],
  ['400', '0400'],
  ['0755', '0600'],
])('the mode %s becomes %s', (mode, expected) => {
  expect(parseBundle(file({ mode }))[0].mode).toBe(expected);
});

test.each([
  ['no JSON', 's3cret'],
  ['no array', '{"a": "s3cret"}'],
  ['no object', '["s3cret", null]'],
  ['a relative path', file({ path: 's3cret' })],
  ['a path that climbs', file({ path: '/a/../b' })],
  ['a folder', file({ path: '/a/' })],
  ['a number as its value', file({ value: 1 })],
  ['a number as its mode', file({ mode: 600 })],
  ['bad base64', file({ value: 's3cret!', encoding: 'base64' })],
  ['an unknown field', file({ s3cret: 1 })],
  ['one path twice', file().replace(/\[(.*)\]/, '[$1,$1]')],
  ['too many bytes', file().padEnd(MAX_BUNDLE_BYTES + 1)],
])('a bundle with %s is refused without being quoted', (_title, text) => {
  expect(() => parseBundle(text)).toThrow(
    expect.objectContaining({ reason: 'Invalid', message: expect.not.stringContaining('s3cret') }),
  );
});

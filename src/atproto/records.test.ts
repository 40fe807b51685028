import { expect, test } from 'vitest';
import { FakeClock } from '../../test/support/clock.ts';
import { atUri, newTid, parseAtUri, recordCid } from './records.ts';

test('a CID is that of the canonical encoding', () => {
  expect(recordCid({ l: null, e: [] })).toBe('bafyreie5737gdxlw5i64vzichcalba3z2v5n6icifvx5xytvske7mr3hpm');
});

test('a malformed link is an invalid record', () => {
  expect(() => recordCid({ a: { $link: 'x' } })).toThrow(
    expect.objectContaining({ reason: 'InvalidRecord' }),
  );
});

test('a URI parses back into its parts', () => {
  const parts = { did: 'did:web:a.test', collection: 'com.example.note', rkey: 'a:b' };
  expect(parseAtUri(atUri(parts.did, parts.collection, parts.rkey))).toEqual(parts);
});

test.each([
  'at://alice.test/com.example.note/a',
  'at://did:web:a.test/com.example.note',
  'at://did:web:a.test/com.example.note/..',
  'at://did:web:a.test/com.example.note/a#b',
  'https://did:web:a.test/com.example.note/a',
])('%s does not name a record', (uri) => {
  expect(() => parseAtUri(uri)).toThrow(expect.objectContaining({ reason: 'InvalidRecord' }));
});

test('TIDs rise while the clock stands still or has been set back', () => {
  const clock = new FakeClock();
  const [first, second] = [newTid(clock), newTid(clock)];
  expect(second > first).toBe(true);
  expect(newTid(new FakeClock(1000), second) > second).toBe(true);
});

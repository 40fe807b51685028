import { expect, test } from 'vitest';
import { fenceRules } from './rules.ts';

test('allowed ranges are shown in order, by their first address, with none inside another', () => {
  const { allow } = fenceRules([
    '192.168.1.77/24',
    '10.1.0.0/16',
    '10.0.0.0/8',
    '192.168.1.7/32',
    '255.255.255.255/1',
  ]);
  expect(allow).toEqual(['10.0.0.0/8', '128.0.0.0/1']);
  expect(fenceRules(['192.168.1.77/24', '192.168.2.0/32']).allow).toEqual([
    '192.168.1.0/24',
    '192.168.2.0/32',
  ]);
});

test.each([
  '',
  '10.0.0.1',
  '10.0.0.0/33',
  '10.0.0/8',
  '010.0.0.0/8',
  '256.0.0.0/8',
  'fd00::/8',
  '10.0.0.0/8 } accept',
])('%j is no range', (text) => {
  expect(() => fenceRules([text])).toThrow('is not a range of IPv4 addresses');
});

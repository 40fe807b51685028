import { expect, test } from 'vitest';
import { timestamp } from '../host/clock.ts';
import { nextStep, REQUEST_LIFE } from './next-step.ts';

function at(phase, { metadata = {}, spec = {}, status = {} } = {}, now = 0) {
  const contract = phase && { phase, timestamps: { requested: timestamp(0) } };
  return nextStep({ metadata, spec, status: { phase: 'Requesting', contract, ...status } }, now);
}

test.each([
  [undefined, 'begin', 'cancel', 'cancel'],
  ['requested', 'request', 'cancel', 'cancel'],
  ['rfp_submitted', 'choose', 'cancel', 'cancel'],
  ['winner_selected', 'accept', 'letGo', 'accept'],
  ['accepted', 'awaitReceipt', 'letGo', 'awaitReceipt'],
  ['receipt', 'watch', 'letGo', 'release'],
  ['network', 'watch', 'letGo', 'release'],
])('after %s comes %s; %s once unwanted; %s while releasing', (phase, wanted, unwanted, releasing) => {
  expect(at(phase)).toBe(wanted);
  expect(at(phase, { spec: { release: true } })).toBe(unwanted);
  expect(at(phase, { metadata: { deletionTimestamp: timestamp(0) } })).toBe(unwanted);
  expect(at(phase, { status: { release: {} } })).toBe(releasing);
  expect(at(phase, { status: { phase: 'Failed' } })).toBe('retire');
});

test('a stale request is made anew, unless an accept may be out', () => {
  expect(at('rfp_submitted', {}, REQUEST_LIFE)).toBe('choose');
  expect(at('rfp_submitted', {}, REQUEST_LIFE + 1)).toBe('begin');
  expect(at('winner_selected', {}, REQUEST_LIFE + 1)).toBe('accept');
});

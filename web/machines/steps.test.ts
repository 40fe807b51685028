import { expect, test } from 'vitest';
import { stepsOf } from './steps.ts';

const at = (ms) => new Date(ms).toISOString();

/** Each step as `label state from-to`. */
function drawn(times, status, termination) {
  const timestamps = Object.fromEntries(Object.entries(times).map(([step, ms]) => [step, at(ms)]));
  const contract = {
    metadata: { creationTimestamp: at(0) },
    spec: { computeKind: 'vm' },
    status: { ...status, contract: { timestamps, termination } },
  };
  return stepsOf(contract).map(
    ({ label, state, from = '', at: to = '' }) => `${label} ${state} ${from}-${to}`,
  );
}

const READY = { requested: 1, rfp_submitted: 2, winner_selected: 3, accepted: 4, receipt: 5, network: 6 };

test('a rental under way shows the step that it is in, and those ahead', () => {
  expect(drawn({ requested: 1, rfp_submitted: 5 }, { phase: 'Requesting' })).toEqual([
    'Asked for done -1',
    'Request published done 1-5',
    'Taking bids current 5-',
    'Bid accepted ahead -',
    'Receipt verified ahead -',
    'Machine ready ahead -',
  ]);
});

test('after a refusal, the accept of the bid before does not count', () => {
  const times = { requested: 1, rfp_submitted: 2, accepted: 4, winner_selected: 9 };
  expect(drawn(times, { phase: 'Requesting' }).slice(2, 4)).toEqual([
    'Bid chosen done 2-9',
    'Accepting current 9-',
  ]);
});

test('a failed rental ends at its failure', () => {
  expect(drawn({ requested: 1, rfp_submitted: 2 }, { phase: 'Failed', finishedAt: at(7) }).slice(2)).toEqual([
    'Failed failed 2-7',
  ]);
});

test('the machine is not shown as gone until it is', () => {
  const release = { requestedAt: at(50) };
  expect(drawn(READY, { phase: 'Held' }).at(-1)).toBe('Held current 6-');
  expect(drawn(READY, { phase: 'Releasing', release }).at(-1)).toBe('Releasing current 50-');
  const released = { phase: 'Released', release, finishedAt: at(60) };
  expect(drawn(READY, released, { reason: 'deleted_on_request' }).at(-1)).toBe('Machine gone done 50-60');
});

test('a machine that was lost has failed, and one that expired has not', () => {
  const ended = { phase: 'Released', finishedAt: at(60) };
  expect(drawn(READY, ended, { reason: 'oom' }).at(-1)).toBe('Failed failed 6-60');
  expect(drawn(READY, ended, { reason: 'expired' }).at(-1)).toBe('Machine gone done 6-60');
});

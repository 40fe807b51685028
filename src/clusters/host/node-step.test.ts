import { expect, test } from 'vitest';
import { nextNodeStep } from './node-step.ts';

const at = (seconds) => new Date(seconds * 1000).toISOString();
const record = (status = {}) => ({ metadata: { creationTimestamp: at(0) }, status });
const claim = (phase, more = {}) => ({ metadata: {}, status: { phase, ...more } });
const kubelet = (status) => ({
  metadata: {},
  status: { conditions: [{ type: 'Ready', status, lastTransitionTime: at(1000) }] },
});
const joined = record({ claimed: true, receipt: { uri: 'u', cid: 'c' } });
const step = (node, seen) =>
  nextNodeStep(node, { joinTimeoutSeconds: 300, watchedSince: 0, linkedSince: 0, now: 0, ...seen });

test('a node is claimed once, and confirmed only while its claim is Joining', () => {
  expect(step(record(), {}).do).toBe('claim');
  expect(step(record({ claimed: true }), {})).toMatchObject({ do: 'end', reason: 'ClaimGone' });
  expect(step(record(), { claim: claim('Provisioning'), registered: kubelet('True') }).do).toBe('wait');
  expect(step(record(), { claim: claim('Joining'), registered: kubelet('False') }).do).toBe('confirm');
});

test('a joined node whose claim has gone is adopted, unless the node has gone too', () => {
  expect(step(joined, { registered: kubelet('True') }).do).toBe('adopt');
  expect(step(joined, {}).do).toBe('end');
  expect(step(joined, { claim: claim('Running') })).toMatchObject({ do: 'end', reason: 'NodeDeleted' });
});

test('a node has until its deadline to join, and a minute more after a restart', () => {
  const waiting = { claim: claim('Joining') };
  expect(step(record(), { ...waiting, now: 299_999 })).toMatchObject({ do: 'wait', after: 1 });
  expect(step(record(), { ...waiting, now: 300_000 })).toMatchObject({ do: 'end', reason: 'JoinTimeout' });
  expect(step(record(), { ...waiting, now: 900_000, watchedSince: 900_000 })).toMatchObject({
    do: 'wait',
    after: 60_000,
  });
});

test('a node that is not Ready is given up after a minute, counted only while its link is up', () => {
  const sick = { claim: claim('Running'), registered: kubelet('Unknown') };
  expect(step(joined, { ...sick, now: 1_059_999 }).do).toBe('wait');
  expect(step(joined, { ...sick, now: 1_060_000 })).toMatchObject({ do: 'end', reason: 'NotReady' });
  expect(step(joined, { ...sick, now: 1_500_000, linkedSince: undefined }).do).toBe('wait');
  expect(step(joined, { ...sick, now: 1_500_000, linkedSince: 1_490_000 })).toMatchObject({
    do: 'wait',
    after: 30_000,
  });
  expect(step(joined, { ...sick, now: 1_549_999, linkedSince: 1_490_000 }).do).toBe('wait');
  expect(step(joined, { ...sick, now: 1_550_000, linkedSince: 1_490_000 }).do).toBe('end');
});

test('a node whose link stays down, or keeps dropping, is given up after ten minutes in which ours works', () => {
  const sick = {
    claim: claim('Running'),
    registered: kubelet('Unknown'),
    linkedSince: undefined,
    outlook: { onlineSince: 0 },
  };
  expect(step(joined, { ...sick, now: 1_599_999 })).toMatchObject({ do: 'wait', after: 1 });
  expect(step(joined, { ...sick, now: 1_600_000 }).do).toBe('end');
  expect(step(joined, { ...sick, now: 1_600_000, linkedSince: 1_599_000 }).do).toBe('end');
  expect(step(joined, { ...sick, now: 9_000_000, watchedSince: 9_000_000 }).do).toBe('wait');
  expect(step(joined, { ...sick, now: 9_000_000, steadySince: 9_000_000 }).do).toBe('wait');
  expect(step(joined, { ...sick, now: 9_000_000, outlook: {} }).do).toBe('wait');
});

test("the time to join counts from the end of a bidder's preparing", () => {
  const waiting = { claim: claim('Provisioning', { preparingAt: at(1000) }) };
  expect(step(record(), { ...waiting, now: 1_299_999 })).toMatchObject({ do: 'wait', after: 1 });
  expect(step(record(), { ...waiting, now: 1_300_000 })).toMatchObject({ do: 'end', reason: 'JoinTimeout' });
});

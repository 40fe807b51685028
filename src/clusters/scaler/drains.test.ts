import { describe, expect, test } from 'vitest';
import {
  avoiding,
  budget,
  coming,
  cpusOf,
  given,
  HOUR,
  joined,
  MINUTE,
  ownedBy,
  pod,
  size,
  spread,
} from '../../../test/support/scaler.ts';

const NOW = 10 * HOUR;
const AFTER = 5 * MINUTE;
const SETTINGS = { now: NOW, consolidation: { below: 0.5, afterMs: AFTER }, replaceBeforeMs: 15 * MINUTE };

const on = (nodeName, cpu, { metadata, name = `on-${nodeName}`, ...rest } = {}) =>
  pod(name, {
    cpu,
    nodeName,
    status: { phase: 'Running' },
    metadata: { ...ownedBy('ReplicaSet'), ...metadata },
    ...rest,
  });
const node = (name, rest) => ({ ...joined(name), underusedSince: 0, ...rest });
const drained = ({ drain }) => drain.map(({ name }) => name);
const decided = (pods, nodes, rest) => given(pods, { ...SETTINGS, nodes, ...rest });

describe('consolidation', () => {
  const pair = [node('a'), node('b')];
  const pods = [on('a', '100m'), on('b', '600m')];

  test('drains an underused node once its pods have fitted elsewhere for long enough', () => {
    const since = (underusedSince) => decided(pods, [node('a', { underusedSince }), node('b')]);
    expect(since(undefined)).toMatchObject({ underused: ['a'], drain: [], after: AFTER });
    expect(since(NOW - AFTER + 1)).toMatchObject({ drain: [], after: 1 });
    expect(since(NOW - AFTER)).toMatchObject({ drain: [{ name: 'a', reason: 'Underused' }], rent: [] });
  });

  test('moves no pod onto a node that is about to expire', () => {
    expect(decided(pods, [node('a'), node('b', { expiresAt: NOW + 10 * MINUTE })]).drain).toEqual([
      { name: 'b', reason: 'Expiring' },
    ]);
  });

  test('prefers to give up the larger of two nodes', () => {
    const nodes = [node('a'), node('b', { size: size(8, 8) })];
    expect(drained(decided([on('a', '100m'), on('b', '100m')], nodes))).toEqual(['b']);
  });

  const web = { app: 'web', ...avoiding('web') };
  test.each([
    ['it is switched off', pods, pair, { consolidation: undefined }],
    ['the node is well used', [on('a', '475m'), on('b', '475m')], pair],
    ['there is no room', [on('a', '351m'), pods[1]], pair],
    [
      'a pending pod needs the room',
      [...pods, pod('new', { cpu: '300m' })],
      [node('a', { size: size(1, 2) }), node('b', { size: size(1, 4) })],
    ],
    ['the pods avoid each other', [on('a', '100m', web), on('b', '100m', web)], pair],
    ['the pods are spread', [on('a', '100m', spread()), on('b', '100m', spread())], pair],
    ['it is one of the minimum', pods, pair, { minNodes: 2 }],
    ['the other node is idle', [pods[0]], pair],
    ['the other node is cordoned', pods, [node('a'), joined('b', { unschedulable: true })]],
    [
      'its last drain has just failed',
      pods,
      [node('a', { drainFailedAt: NOW - 1, draining: 'Underused' }), node('b')],
    ],
  ])('drains nothing if %s', (_, all, nodes, rest) => {
    expect(decided(all, nodes, rest)).toMatchObject({ drain: [], underused: [] });
  });

  test.each([
    ['runs the Job', { metadata: ownedBy('Job') }],
    ['may keep data', { volumes: [{ hostPath: {} }] }],
    ['PodDisruptionBudget strict', { app: 'strict' }],
    ['more than one PodDisruptionBudget', { app: 'twice' }],
  ])('says of a node that it keeps: %s', (cause, options) => {
    const budgets = [budget('strict', 0), budget('twice', 1), budget('twice', 1)];
    expect(decided([on('a', '100m', options), pods[1]], pair, { budgets })).toMatchObject({
      drain: [],
      notices: [{ reason: 'Kept', message: expect.stringContaining(cause) }],
    });
  });

  test('keeps to the budget, which a stuck drain does not hold for ever', () => {
    const names = ['a', 'b', 'c', 'd'];
    const all = names.map((name) => on(name, '100m'));
    const given4 = (first, rest) =>
      drained(
        decided(
          all,
          names.map((name) => node(name, name === 'a' && first)),
          rest,
        ),
      );
    expect(given4()).toEqual(['a']);
    expect(given4({}, { maxDraining: 2 })).toEqual(['a', 'b']);
    expect(given4({}, { maxDraining: 9 })).toEqual(['a', 'b', 'c']);
    expect(given4({ draining: 'Underused', drainingSince: NOW - MINUTE })).toEqual(['a']);
    expect(given4({ draining: 'Underused', drainingSince: NOW - 5 * MINUTE })).toEqual(['a', 'c']);
  });

  test('waits for new pods to start, but not for ever', () => {
    const starting = (age) => {
      const metadata = { creationTimestamp: new Date(NOW - age).toISOString() };
      return drained(
        decided([...pods, on('b', '0', { name: 'new', status: { phase: 'Pending' }, metadata })], pair),
      );
    };
    expect([starting(MINUTE), starting(2 * MINUTE)]).toEqual([[], ['a']]);
  });

  test('gives a drain up sooner than rent, and then pauses', () => {
    const nodes = [node('a', { draining: 'Underused' }), node('b')];
    const decision = decided([...pods, pod('new', { cpu: '500m' })], nodes, { consolidatedAt: NOW - 1 });
    expect(decision).toMatchObject({ drain: [], rent: [], pausedUntil: NOW + HOUR });
    expect(decided(pods, pair, { pausedUntil: NOW + HOUR })).toMatchObject({ drain: [], after: HOUR });
  });

  test.each([
    [MINUTE, NOW + HOUR],
    [HOUR, undefined],
  ])('a node that is rented %i ms after a drain pauses it until %s', (age, until) => {
    expect(decided([pod('new')], [], { consolidatedAt: NOW - age }).pausedUntil).toBe(until);
  });
});

describe('expiry', () => {
  const ending = (name, minutes, rest) => ({
    ...joined(name),
    rentedAt: 0,
    expiresAt: NOW + minutes * MINUTE,
    ...rest,
  });
  const pods = [on('old', '600m')];

  test('rents the replacement at the lead time, and drains once that is ready', () => {
    expect(decided(pods, [ending('old', 16)])).toMatchObject({ rent: [], after: MINUTE });
    const old = ending('old', 15);
    expect(decided(pods, [old])).toMatchObject({
      rent: [{ pods: ['default/on-old'] }],
      drain: [],
      waiting: [],
    });
    expect(decided(pods, [old, coming('new')])).toMatchObject({ rent: [], drain: [], idle: [] });
    expect(decided(pods, [old, joined('new')])).toMatchObject({
      rent: [],
      drain: [{ name: 'old', reason: 'Expiring' }],
      idle: [],
    });
  });

  test('rents nothing for pods that fit elsewhere, or that nothing would make again', () => {
    expect(decided([...pods, on('b', '100m')], [ending('old', 15), joined('b')])).toMatchObject({
      rent: [],
      drain: [{ name: 'old' }],
    });
    expect(decided([pod('bare', { nodeName: 'old' })], [ending('old', 15)]).rent).toEqual([]);
  });

  test("keeps the replacement for a StatefulSet's pod while the old one ends", () => {
    const ended = on('old', '600m', { metadata: { ...ownedBy('StatefulSet'), deletionTimestamp: 'now' } });
    expect(decided([ended], [ending('old', 14, { draining: 'Expiring' }), joined('new')]).idle).toEqual([]);
  });

  test('a short-lived node serves half its life', () => {
    expect(decided(pods, [ending('old', 10, { rentedAt: NOW })])).toMatchObject({
      rent: [],
      after: 5 * MINUTE,
    });
  });

  test('an empty node of the minimum is replaced first too', () => {
    const [old, settings] = [ending('old', 15, { idleSince: 0 }), { minNodes: 1 }];
    expect(cpusOf(decided([], [old], settings))).toEqual([1]);
    expect(decided([], [old, coming('new')], settings)).toMatchObject({ drain: [], release: [] });
    expect(drained(decided([], [old, joined('new')], settings))).toEqual(['old']);
  });

  test('with no replacement it says why, and drains at the last call', () => {
    const at = (minutes) => decided(pods, [ending('old', minutes)], { offers: [] });
    expect(at(6)).toMatchObject({ drain: [], after: MINUTE, notices: [{ reason: 'NoBidders' }] });
    expect(drained(at(5))).toEqual(['old']);
  });

  test('at a limit the old nodes go first, one at a time, and one with protected work last', () => {
    const [nodes, settings] = [[ending('a', 14), ending('b', 15)], { maxNodes: 2, maxDraining: 2 }];
    const decision = decided([on('a', '600m'), on('b', '600m')], nodes, settings);
    expect(decision).toMatchObject({ rent: [], drain: [{ name: 'a' }] });
    expect(decision.notices[0]).toMatchObject({
      reason: 'MaxNodes',
      next: expect.stringContaining('maxNodes'),
    });
    expect(
      drained(decided([on('b', '600m'), pod('a', { cpu: '600m' })], [coming('c'), nodes[1]], settings)),
    ).toEqual([]);
    expect(
      drained(decided([on('a', '600m', { metadata: ownedBy('Job') }), on('b', '600m')], nodes, settings)),
    ).toEqual(['b']);
  });

  test('a node that waits only for its protected work holds up no other', () => {
    const nodes = [ending('a', 14, { draining: 'Expiring' }), ending('b', 15), joined('new')];
    const second = (metadata) => drained(decided([on('a', '100m', { metadata }), on('b', '100m')], nodes));
    expect([second(), second(ownedBy('Job'))]).toEqual([['a'], ['a', 'b']]);
  });
});

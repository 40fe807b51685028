import { describe, expect, test } from 'vitest';
import {
  coming,
  cpusOf,
  daemonSet,
  given,
  HOLD,
  joined,
  OFFER,
  pod,
  reasonsOf,
  replicas,
  size,
  SMALL,
} from '../../../test/support/scaler.ts';
import { GiB } from '../../kinds/quantity.ts';

const OTHER = { ...OFFER, did: 'did:plc:other' };
const TAINT = { key: 'team', value: 'a', effect: 'NoSchedule' };
const sizesOf = ({ rent }) => rent.map((each) => each.size);
const idle = (name, cpus = 1) => joined(name, { size: size(cpus, cpus), idleSince: 0 });

describe('limits', () => {
  test('a node is cut down to what the limits leave, and the pods that are left out say which limit', () => {
    const pods = replicas(6, { cpu: '900m', memory: '900Mi' });
    for (const [limit, reason] of [
      [{ maxCpus: 4 }, 'MaxCpus'],
      [{ maxMem: 4 * GiB }, 'MaxMem'],
    ]) {
      const decision = given(pods, { ...limit, nodes: [{ ...joined('old'), state: 'Leaving' }] });
      expect(sizesOf(decision)).toEqual([size(3, 3)]);
      expect(reasonsOf(decision)).toEqual([...Array(3).fill('Renting'), ...Array(3).fill(reason)]);
    }
  });

  test('memory that one node does not need is left for the next', () => {
    expect(cpusOf(given(replicas(20, { cpu: '1' }), { maxMem: 16 * GiB }))).toEqual([8, 8, 7]);
  });

  test.each([
    ['OverLimit', 'maxCpus', { maxCpus: 2 }],
    ['OverLimit', 'maxCpus', { maxCpus: 4, minNodes: 3, nodes: ['a', 'b', 'c'].map((name) => idle(name)) }],
    ['TooLarge', 'nodeSizes', { sizes: [size(2, 4)] }],
    ['NoSuchSize', 'smaller size', { sizes: [size(64, 4)] }],
    ['NoBidders', 'that list', { bidders: [OTHER.did] }],
    ['NoBidders', 'denyBidderDids', { denied: [OFFER.did] }],
    ['Untolerated', 'nodeTaints', { taints: [TAINT] }],
  ])('a pod that is held by %s is pointed to %s', (reason, step, settings) => {
    expect(given([pod('a', { cpu: '2' })], settings)).toMatchObject({
      rent: [],
      waiting: [{ reason, next: expect.stringContaining(step) }],
    });
  });

  test.each([
    [1, [2]],
    [5, [2, 2]],
    [17, [8]],
    [18, [8, 2]],
  ])('%i pods of 450m get allowed sizes of %j CPUs', (count, cpus) => {
    const sizes = [size(8, 8), size(2, 2)];
    expect(cpusOf(given(replicas(count, { cpu: '450m' }), { sizes }))).toEqual(cpus);
  });

  test('only allowed bidders are counted on', () => {
    const offers = [OFFER, { ...OTHER, cpus: 2 }];
    for (const lists of [{ bidders: [OTHER.did] }, { denied: [OFFER.did] }])
      expect(given(replicas(2, { cpu: '1' }), { offers, ...lists }).rent).toMatchObject(
        Array(2).fill({ size: { cpus: 2 }, bidders: [OTHER.did] }),
      );
  });
});

describe('labels and taints', () => {
  const marks = { labels: { team: 'a' }, taints: [TAINT] };
  const member = pod('a', { nodeSelector: { team: 'a' }, tolerations: [{ key: 'team', value: 'a' }] });

  test('count on a new node, and on one that does not show them yet', () => {
    expect(cpusOf(given([member], marks))).toEqual([1]);
    for (const node of [coming('n'), joined('n')]) {
      expect(given([member], { ...marks, nodes: [node] })).toMatchObject({ rent: [], idle: [] });
      expect(given([pod('b')], { ...marks, nodes: [node] })).toMatchObject({ rent: [], idle: ['n'] });
    }
  });

  test('a DaemonSet that a taint keeps off takes no room, and a mere preference keeps nothing off', () => {
    const daemonSets = [daemonSet({ cpu: '900m' })];
    expect(cpusOf(given([member], { ...marks, daemonSets }))).toEqual([1]);
    expect(
      cpusOf(given([pod('b')], { taints: [{ ...TAINT, effect: 'PreferNoSchedule' }], daemonSets })),
    ).toEqual([2]);
  });
});

describe('minNodes', () => {
  test('is made up with the smallest nodes, beside those that pods need', () => {
    expect(sizesOf(given([], { minNodes: 2 }))).toEqual([SMALL, SMALL]);
    expect(cpusOf(given([pod('a', { cpu: '3' })], { minNodes: 2 }))).toEqual([4, 1]);
    expect(cpusOf(given([], { minNodes: 2, sizes: [size(4, 4), size(2, 2)], nodes: [coming('n')] }))).toEqual(
      [2],
    );
  });

  test('is not crowded out of the limits by one large node', () => {
    expect(cpusOf(given(replicas(9, { cpu: '900m' }), { minNodes: 3, maxCpus: 6 }))).toEqual([4, 1, 1]);
  });

  test('keeps the smallest idle nodes, and a ready one until another is', () => {
    const nodes = [idle('large', 4), idle('small')];
    expect(given([], { nodes, minNodes: 1, now: HOLD }).release).toEqual(['large']);
    const next = { nodes: [idle('small'), coming('next', size(4, 4))], minNodes: 1, now: HOLD };
    expect(given([pod('a', { cpu: '3' })], next).release).toEqual([]);
  });

  test('at a limit, gives an idle node up for one that a pod can use, and for no other', () => {
    const settings = { nodes: [idle('small')], minNodes: 1, maxNodes: 1, now: HOLD };
    expect(given([pod('a', { cpu: '3' })], settings).release).toEqual(['small']);
    expect(given([pod('a', { cpu: '30' })], settings).release).toEqual([]);
  });

  test.each([
    ['NoBidders', { offers: [] }],
    ['MaxCpus', { maxCpus: 4, nodes: [idle('large', 4)] }],
    ['Backoff', { backoffUntil: 5000 }],
  ])('says when it is held by %s', (reason, rest) => {
    expect(given([], { minNodes: 2, ...rest })).toMatchObject({
      rent: [],
      notices: [{ reason, message: expect.stringContaining('minNodes (2)') }],
    });
  });
});

import fc from 'fast-check';
import { expect, test } from 'vitest';
import { timestamp } from '../../host/clock.ts';
import { budgetsOf, whyProtected } from '../protection.ts';
import { planDrain } from './plan.ts';

const at = (seconds) => timestamp(seconds * 1000);
const pod = (uid, kind = 'ReplicaSet', { spec = {}, status = {}, ...metadata } = {}) => ({
  metadata: {
    uid,
    namespace: 'default',
    creationTimestamp: at(-100),
    ownerReferences: kind ? [{ kind, name: 'owner', uid: kind, controller: true }] : [],
    ...metadata,
  },
  spec,
  status,
});
const plan = (reason, pods, more = {}) =>
  planDrain({ reason, since: at(0), pods, hasUnbound: false, watchedSince: -1e6, now: 0, ...more });
const uids = (moves) => moves.map((move) => move.pod.metadata.uid);

const SAFE = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
const STAY = 'karpenter.sh/do-not-disrupt';

test.each([
  ['ReplicaSet', {}, undefined],
  ['Job', {}, 'runs the Job owner'],
  ['Job', { status: { phase: 'Succeeded' } }, undefined],
  ['Job', { deletionTimestamp: at(30) }, undefined],
  ['Job', { annotations: { [SAFE]: 'true' } }, undefined],
  ['', {}, 'has no controller to make it again'],
  ['', { annotations: { [SAFE]: 'true' } }, undefined],
  ['ReplicaSet', { annotations: { [SAFE]: 'false' } }, `has ${SAFE}: "false"`],
  ['ReplicaSet', { annotations: { [SAFE]: 'true', [STAY]: 'true' } }, `has ${STAY}: "true"`],
  ['DaemonSet', { annotations: { [STAY]: 'true' } }, undefined],
])('the protection of a pod of "%s" with %j', (kind, more, why) => {
  expect(whyProtected(pod('a', kind, more))).toBe(why);
});

test('a budget covers the pods that it selects in its own namespace, and none if it has no selector', () => {
  const budgets = [
    ['default', {}],
    ['default', { matchLabels: { app: 'web' } }],
    ['default', { matchLabels: { app: 'other' } }],
    ['default', undefined],
    ['other', {}],
  ].map(([namespace, selector]) => ({ metadata: { namespace }, spec: { selector } }));
  expect(budgetsOf(pod('a', 'Job', { labels: { app: 'web' } }), budgets)).toEqual(budgets.slice(0, 2));
});

test('a pod that comes in spite of the cordon is not evicted over and over', () => {
  const pods = [pod('again', 'ReplicaSet', { creationTimestamp: at(3) })];
  expect(plan('Underused', pods).do).toBe('backOut');
  expect(plan('Expiring', pods)).toMatchObject({ evict: [], staying: [{ pod: pods[0] }] });
});

test('a pod has its grace period and half a minute, and then holds the node no longer', () => {
  const pods = [pod('held', 'ReplicaSet', { deletionTimestamp: at(600) })];
  expect(plan('Idle', pods, { now: 629_999 })).toMatchObject({ do: 'move', ending: pods, until: 630_000 });
  expect(plan('Idle', pods, { now: 630_000 }).do).toBe('release');
});

test('an empty node waits for a binding that may be under way, also after a restart', () => {
  expect(plan('Idle', []).do).toBe('release');
  expect(plan('Idle', [], { hasUnbound: true })).toEqual({ do: 'settle', until: 2000 });
  expect(plan('Idle', [], { hasUnbound: true, now: 2000 }).do).toBe('release');
  expect(plan('Idle', [], { hasUnbound: true, now: 9000, watchedSince: 9000 }).do).toBe('settle');
});

test('each DaemonSet pod is ended once, and critical ones last', () => {
  const [logs, network] = [
    pod('logs', 'DaemonSet'),
    pod('network', 'DaemonSet', { spec: { priority: 2e9 } }),
  ];
  const { uids: daemons } = plan('Idle', [logs, network]);
  expect(uids(plan('Idle', [logs, network], { daemons }).stop)).toEqual(['logs']);
  expect(uids(plan('Idle', [pod('new', 'DaemonSet'), network], { daemons }).stop)).toEqual(['network']);
  expect(plan('Idle', [pod('new', 'DaemonSet')], { daemons }).do).toBe('release');
});

test.each([
  [900, 30, 855, 30],
  [900, 3600, 450, 435],
  [20, 30, 10, 5],
])(
  'with %i s left, a protected pod with %i s of grace is ended after %i s, and gets %i',
  (left, grace, due, gets) => {
    const pods = [pod('job', 'Job', { spec: { terminationGracePeriodSeconds: grace } })];
    const when = (now) => plan('Expiring', pods, { expiresAt: left * 1000, now });
    expect(when(due * 1000 - 1)).toMatchObject({ overdue: [], until: due * 1000 });
    expect(when(due * 1000).overdue).toMatchObject([{ graceSeconds: gets }]);
  },
);

test('no plan evicts protected work, ends a DaemonSet before the work, or releases a node that has any', () => {
  const anyPod = fc.record({
    kind: fc.constantFrom('ReplicaSet', 'Job', 'DaemonSet', ''),
    deletionTimestamp: fc.constantFrom(undefined, at(1000)),
  });
  const situation = fc.record({
    reason: fc.constantFrom('Idle', 'Underused', 'Expiring', 'Deleted'),
    now: fc.nat(900_000),
    expiresAt: fc.constantFrom(undefined, 900_000),
    daemons: fc.constantFrom(undefined, ['0', '1', '2', '3']),
  });
  const holds = (drafts, { reason, ...more }) => {
    const pods = drafts.map(({ kind, ...metadata }, index) => pod(`${index}`, kind, metadata));
    const { do: step, evict = [], overdue = [], stop = [], until = Infinity } = plan(reason, pods, more);
    expect(evict.filter((move) => whyProtected(move.pod))).toEqual([]);
    expect(overdue.length > 0 && !more.expiresAt).toBe(false);
    expect(until).toBeGreaterThan(more.now);
    const isWindingUp = step === 'release' || step === 'noteDaemons' || stop.length > 0;
    expect(isWindingUp && drafts.some(({ kind }) => kind !== 'DaemonSet')).toBe(false);
  };
  fc.assert(fc.property(fc.array(anyPod, { maxLength: 4 }), situation, holds), { seed: 7, numRuns: 300 });
});

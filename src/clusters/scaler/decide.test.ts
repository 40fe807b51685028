import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  avoiding,
  coming,
  cpusOf,
  daemonSet,
  EPOCH,
  given,
  HOLD,
  HOUR,
  joined,
  joining,
  ofDaemonSet,
  OFFER,
  pod,
  reasonsOf,
  replicas,
  required,
  SMALL,
  spread,
  TURNED_DOWN,
} from '../../../test/support/scaler.ts';
import { GiB } from '../../kinds/quantity.ts';
import { roomOf } from './sizes.ts';

/** Does with decisions what the controller does. */
function cluster(settings) {
  const state = { now: 0, nodes: [], refused: {}, rented: 0, ...settings };
  const step = (pods) => {
    const decision = given(pods, state);
    state.refused = decision.refused;
    state.nodes = state.nodes.filter(({ name }) => !decision.release.includes(name));
    for (const node of state.nodes)
      node.idleSince = decision.idle.includes(node.name) ? (node.idleSince ?? state.now) : undefined;
    // Names fall, so that nothing can rely on their order.
    for (const { size } of decision.rent) state.nodes.push(coming(`n${999 - state.rented++}`, size));
    return decision;
  };
  const join = (options) => {
    state.nodes = state.nodes.map((node) => (node.node ? node : joined(node.name, { ...node, ...options })));
  };
  return { state, step, join };
}

describe('renting', () => {
  test('one pod rents one smallest node, and keeps to it through every stage of its coming', () => {
    expect(given([pod('a')]).rent).toEqual([{ size: SMALL, bidders: [OFFER.did], pods: ['default/a'] }]);
    const taints = [{ key: 'node.kubernetes.io/not-ready', effect: 'NoSchedule' }];
    const registered = joined('n', { ready: false, taints });
    for (const node of [coming('n'), { ...registered, state: 'Coming' }, registered])
      expect(given([pod('a', { status: TURNED_DOWN })], { nodes: [node] })).toMatchObject({
        rent: [],
        idle: [],
        waiting: [{ reason: 'NodeComing', node: 'n', hopeless: false }],
      });
    for (const each of [pod('a'), pod('a', { nodeName: 'n' })])
      for (const node of [joined('n', { taints }), joined('n')])
        expect(given([each], { nodes: [node] })).toMatchObject({ rent: [], idle: [], waiting: [] });
  });

  test('twenty small pods rent only what they need', () => {
    const { rent } = given(replicas(20, { memory: '128Mi' }));
    expect(rent).toMatchObject([{ size: { cpus: 3, mem: 3 * GiB, disk: 10 * GiB } }]);
  });

  test('a burst that is seen pod by pod rents a few growing nodes', () => {
    const { state, step } = cluster();
    for (let count = 1; count <= 20; count++) step(replicas(count, { cpu: '500m' }));
    expect(state.nodes.map(({ size }) => size.cpus)).toEqual([1, 1, 2, 3, 6]);
  });

  test('a size goes up exactly where the last one is full, and names only bidders that have it', () => {
    const offers = [{ ...SMALL, did: 'did:plc:small' }, OFFER];
    const rentFor = (cpu) => given([pod('a', { cpu: `${cpu}m` })], { offers }).rent;
    expect(rentFor(roomOf(SMALL).cpu)).toMatchObject([
      { size: SMALL, bidders: [OFFER.did, 'did:plc:small'] },
    ]);
    expect(rentFor(roomOf(SMALL).cpu + 1)).toMatchObject([{ size: { cpus: 2 }, bidders: [OFFER.did] }]);
  });

  test('disk and the number of pods count too', () => {
    const requests = { 'ephemeral-storage': `${roomOf(SMALL).disk + 1}` };
    expect(given([pod('a', { requests })]).rent[0].size.disk).toBe(11 * GiB);
    expect(cpusOf(given(replicas(111, { cpu: '0' })))).toEqual([1, 1]);
  });

  test('a DaemonSet counts once on each node that it selects, and rents nothing itself', () => {
    const [pods, daemonSets] = [[pod('a', { cpu: '500m' })], [daemonSet({ cpu: '400m' })]];
    expect(cpusOf(given(pods, { daemonSets: [daemonSet({ cpu: '500m' })] }))).toEqual([2]);
    expect(cpusOf(given(pods, { daemonSets: [daemonSet({ cpu: '1', nodeSelector: { a: 'b' } })] }))).toEqual([
      1,
    ]);
    const running = pod('d', { cpu: '400m', nodeName: 'n', metadata: ofDaemonSet });
    expect(given([...pods, running], { daemonSets, nodes: [joined('n')] }).rent).toEqual([]);
    expect(given([pod('d', { metadata: ofDaemonSet })], { daemonSets }).rent).toEqual([]);
  });

  test.each([
    { schedulingGates: [{ name: 'later' }] },
    { schedulerName: 'other' },
    { metadata: { deletionTimestamp: EPOCH } },
    { status: { phase: 'Failed' } },
  ])('a pod with %j is ignored', (options) => {
    expect(given([pod('a', options)])).toMatchObject({ rent: [], waiting: [] });
  });

  test('a pod that preempts others waits for their node', () => {
    const pods = [
      pod('old', { cpu: '900m', nodeName: 'n' }),
      pod('a', { status: { nominatedNodeName: 'n' } }),
    ];
    expect(given(pods, { nodes: [joined('n')] }).rent).toEqual([]);
  });

  test.each([
    ['MaxNodes', { maxNodes: 1, nodes: [{ ...joined('n'), state: 'Leaving' }] }, undefined],
    ['Backoff', { backoffUntil: 5000 }, 5000],
    ['NoBidders', { offers: [] }, undefined],
  ])('nothing is rented with %s', (reason, rest, after) => {
    const decision = given([pod('a')], rest);
    expect(decision).toMatchObject({ rent: [], waiting: [{ reason, hopeless: false }] });
    expect(decision.after).toBe(after);
  });
});

describe('constraints', () => {
  test.each([
    ['anti-affinity', { app: 'web', ...avoiding('web') }, 3],
    ['anti-affinity to another namespace', { app: 'web', ...avoiding('web', { namespaces: ['x'] }) }, 1],
    ['a host port', { ports: [{ hostPort: 80 }] }, 3],
    ["the host's network", { hostNetwork: true, ports: [{ containerPort: 80 }] }, 3],
    ['a spread', spread(), 1],
    ['a spread over three nodes', spread({ minDomains: 3 }), 3],
    ['affinity to each other', { app: 'web', ...joining('web') }, 1],
    ['a selector for Linux', { nodeSelector: { 'kubernetes.io/os': 'linux' } }, 1],
  ])('three pods with %s', (_, options, count) => {
    const decision = given(replicas(3, options));
    expect(cpusOf(decision)).toEqual(Array(count).fill(1));
    expect(reasonsOf(decision)).toEqual(Array(3).fill('Renting'));
  });

  test("a running pod's anti-affinity keeps others away, in the namespaces that it names", () => {
    const newcomer = pod('a', { app: 'web', metadata: { namespace: 'other' } });
    const rents = (rest) =>
      cpusOf(
        given([pod('db', { nodeName: 'n', ...avoiding('web', rest) }), newcomer], { nodes: [joined('n')] }),
      );
    expect([rents({}), rents({ namespaces: ['other'] }), rents({ namespaceSelector: {} })]).toEqual([
      [],
      [1],
      [1],
    ]);
  });

  test('a chain of pods with affinity gets one node', () => {
    const pods = [pod('a', joining('b')), pod('b', { app: 'b', ...joining('c') }), pod('c', { app: 'c' })];
    expect(given(pods).rent).toMatchObject([{ pods: ['default/c', 'default/b', 'default/a'] }]);
  });

  test('taints, cordons and labels of a real node are honoured', () => {
    const taints = [{ key: 'team', value: 'a', effect: 'NoSchedule' }];
    const rents = (options, node) => given([pod('a', options)], { nodes: [joined('n', node)] }).rent.length;
    expect(rents({}, { taints })).toBe(1);
    expect(rents({ tolerations: [{ key: 'team', value: 'b' }] }, { taints })).toBe(1);
    expect(rents({ tolerations: [{ key: 'team', value: 'a' }] }, { taints })).toBe(0);
    expect(rents({}, { unschedulable: true })).toBe(1);
    expect(rents({ cpu: '2' }, { allocatable: { cpu: '4' } })).toBe(0);
    expect(
      given([pod('a', { nodeSelector: { a: 'b' } })], { nodes: [joined('n', { labels: { a: 'b' } })] })
        .waiting,
    ).toEqual([]);
  });

  const onNode = { matchFields: [{ key: 'metadata.name', operator: 'In', values: ['gone'] }] };
  test.each([
    ['TooLarge', { cpu: '8' }],
    ['NoSuchResource', { requests: { 'nvidia.com/gpu': '1' } }],
    ['NoMatchingNode', { nodeSelector: { disk: 'ssd' } }],
    ['NoMatchingNode', required('nodeAffinity', { nodeSelectorTerms: [onNode] })],
    ['NoMatchingNode', spread({ topologyKey: 'topology.kubernetes.io/zone' })],
    ['NoSuchNode', { nodeName: 'gone' }],
    ['PodAffinity', joining('absent')],
    ['UnboundVolume', { volumes: [{ persistentVolumeClaim: { claimName: 'data' } }] }],
    ['DaemonSetConflict', { ports: [{ hostPort: 80 }] }],
  ])('a pod that can never fit rents nothing: %s', (reason, options) => {
    const rest = { volumeClaims: [], daemonSets: [daemonSet({ ports: [{ hostPort: 80 }] })] };
    expect(given([pod('a', options)], rest)).toMatchObject({
      rent: [],
      waiting: [{ reason, hopeless: true, next: expect.any(String) }],
    });
  });
});

describe('releasing', () => {
  test('each idle node goes when its own hold is over', () => {
    const nodes = [
      joined('a', { idleSince: 0 }),
      { ...coming('b'), idleSince: 1 },
      joined('busy', { idleSince: 0 }),
    ];
    const pods = [
      pod('daemon', { nodeName: 'a', metadata: ofDaemonSet }),
      pod('mirror', { nodeName: 'a', metadata: { annotations: { 'kubernetes.io/config.mirror': 'x' } } }),
      pod('done', { nodeName: 'a', status: { phase: 'Succeeded' } }),
      pod('work', { nodeName: 'busy' }),
    ];
    expect(given(pods, { nodes, now: HOLD })).toMatchObject({ idle: ['a', 'b'], release: ['a'], after: 1 });
  });

  test('a new pod saves a node at the end of its hold', () => {
    const nodes = [joined('n', { idleSince: 0 })];
    expect(given([pod('a')], { nodes, now: HOLD })).toMatchObject({ idle: [], release: [], rent: [] });
  });

  test.each([
    ['the scheduler refuses', {}],
    ['is too large for the real node', { allocatable: { cpu: '50m' } }],
    [
      'finds the node under pressure',
      { taints: [{ key: 'node.kubernetes.io/disk-pressure', effect: 'NoSchedule' }] },
    ],
  ])('a pod that %s keeps no node, and is tried ever more rarely', (_, node) => {
    const { state, step, join } = cluster();
    const pods = [pod('a', { status: TURNED_DOWN })];
    const runUntil = (end) => {
      for (;;) {
        const { after, rent } = step(pods);
        if (rent.length > 0) join(node);
        else if (state.now + after > end) return;
        else state.now += after;
      }
    };
    runUntil(HOLD);
    expect(state).toMatchObject({ rented: 1, nodes: [] });
    expect(step(pods).waiting).toMatchObject([{ reason: 'SchedulerRefused', hopeless: true }]);
    runUntil(24 * HOUR);
    expect(state).toMatchObject({ rented: 6, nodes: [] });
    expect(step([]).refused).toEqual({});
  });
});

describe('any workload', () => {
  const rules = [{}, {}, avoiding('web'), joining('db'), spread(), { ports: [{ hostPort: 80 }] }];
  const workload = fc
    .array(
      fc.tuple(
        fc.record({
          cpu: fc.integer({ min: 0, max: 5000 }).map((amount) => `${amount}m`),
          memory: fc.integer({ min: 0, max: 9000 }).map((amount) => `${amount}Mi`),
          app: fc.constantFrom('web', 'db'),
        }),
        fc.constantFrom(...rules),
      ),
      { maxLength: 25, size: 'max' },
    )
    .map((all) => all.map(([options, rule], i) => pod(`p${i}`, { ...options, ...rule })));
  const offers = fc.subarray([OFFER, { did: 'did:plc:b', cpus: 2, mem: 32 * GiB, disk: 10 * GiB }]);
  const settings = fc.record({ offers, maxNodes: fc.nat(12), daemonSets: fc.subarray([daemonSet()]) });

  test('stays within its limits, settles at once, and ends with no nodes', () => {
    const property = fc.property(workload, settings, (pods, rest) => {
      const { state, step, join } = cluster(rest);
      const first = step(pods);
      expect(given(pods.toReversed(), rest)).toEqual(first);
      expect(first.waiting).toHaveLength(pods.length);
      expect(first.rent.length).toBeLessThanOrEqual(rest.maxNodes);
      for (const { size, bidders, pods: names } of first.rent) {
        const cpus = pods
          .filter(({ metadata }) => names.includes(`default/${metadata.name}`))
          .map(({ spec }) => parseInt(spec.containers[0].resources.requests.cpu));
        expect(cpus.reduce((a, b) => a + b)).toBeLessThanOrEqual(roomOf(size).cpu);
        expect(bidders).not.toEqual([]);
      }

      expect(step(pods)).toMatchObject({ rent: [], idle: [] });
      join();
      expect(step(pods)).toMatchObject({ rent: [], idle: [] });

      step([]);
      state.now += HOLD;
      step([]);
      expect(state.nodes).toEqual([]);
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });
});

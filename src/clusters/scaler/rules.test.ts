import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ModelCluster } from '../../../test/support/model-cluster.ts';
import { HOUR, MINUTE, OFFER, ownedBy, size } from '../../../test/support/scaler.ts';
import { GiB } from '../../kinds/quantity.ts';
import { decide } from './decide.ts';

const often = (usual, ...others) =>
  fc.oneof({ weight: 4, arbitrary: fc.constant(usual) }, fc.constantFrom(...others));
const OTHER = { ...size(2, 32), did: 'did:plc:other' };

const app = fc.record({
  cpu: fc.constantFrom(0, 100, 250, 400, 400, 700, 700, 1500, 3000, 9000),
  mem: fc.constantFrom(16, 128, 128, 300, 700, 2000, 6000),
  kind: often('web', 'job', 'bare', 'annotated', 'budgeted'),
  apart: often(false, true),
  team: often(undefined, 'a', 'b'),
  tolerant: often(true, false),
});

const settings = fc.record({
  apps: fc
    .array(app, { minLength: 2, maxLength: 4, size: 'max' })
    .map((apps) => apps.map((each, index) => ({ ...each, name: `app${index}` }))),
  offers: often([OFFER, OTHER], [OFFER], [OTHER], [{ ...size(1, 1), did: OFFER.did }]),
  bidders: often([], [OFFER.did]),
  denied: often([], [OTHER.did]),
  sizes: fc.constantFrom([], [], [size(2, 4)], [size(2, 4)], [size(1, 2), size(2, 16), size(4, 4)]),
  minNodes: often(0, 1, 2),
  maxNodes: fc.integer({ min: 2, max: 10 }),
  maxCpus: often(undefined, 4, 7, 12),
  maxMem: often(undefined, 8 * GiB, 20 * GiB),
  labels: often({ team: 'a' }, {}),
  taints: often([], [{ key: 'team', effect: 'NoSchedule' }]),
  idleHoldMs: fc.constantFrom(0, 2 * MINUTE),
  consolidation: fc.record({ below: fc.constantFrom(0.5, 1), afterMs: fc.constantFrom(0, 5 * MINUTE) }),
  maxDraining: fc.constantFrom(1, 2),
  replaceBeforeMs: fc.constant(15 * MINUTE),
  life: often(Infinity, HOUR),
});
const counts = (...choices) => fc.array(fc.constantFrom(...choices), { minLength: 4, maxLength: 4 });
/** Up in two steps, so that pods are mixed over several nodes, and then down. */
const phases = fc.tuple(counts(0, 1, 2, 3), counts(3, 4, 6), counts(0, 1, 2, 3));

/** Scales generated apps up and down on generated clusters, and counts what the scaler did. */
function run(scaler) {
  const total = {};
  const cases = fc.sample(fc.tuple(settings, phases), { seed: 1, numRuns: 150 });
  for (const [given, steps] of cases) {
    const cluster = new ModelCluster(scaler, given);
    try {
      for (const replicas of [...steps, []]) cluster.scale(replicas, given.life * 0.8);
    } catch (error) {
      throw new Error(`${error.message}, with ${JSON.stringify([given, steps])}`, { cause: error });
    }
    for (const [what, count] of Object.entries(cluster.seen)) total[what] = (total[what] ?? 0) + count;
  }
  return total;
}

test('on any cluster it keeps its limits, rents only what fits, spares protected work and settles', () => {
  const { rented, released, Underused, Expiring } = run(decide);
  expect(Math.min(rented, released, Underused, Expiring)).toBeGreaterThan(20);
});

const unprotected = (pod) => ({
  ...pod,
  metadata: { ...pod.metadata, ...ownedBy('ReplicaSet'), annotations: {} },
});

test.each([
  ['the limit of nodes', ({ maxNodes }) => ({ maxNodes: maxNodes + 1 })],
  ['the limit of CPUs', () => ({ maxCpus: undefined })],
  ['the limit of memory', () => ({ maxMem: undefined })],
  ['only for pods that fit', () => ({ taints: [] })],
  ['protected work keeps its node', ({ pods }) => ({ pods: pods.map(unprotected) })],
  ['protected work keeps its node', () => ({ budgets: [] })],
  ['it settles', ({ nodes, minNodes }) => ({ minNodes: nodes.length < minNodes ? minNodes : 0 })],
])('a scaler that is blind to a rule is caught: %s', (rule, blind) => {
  expect(() => run((observed) => decide({ ...observed, ...blind(observed) }))).toThrow(rule);
});

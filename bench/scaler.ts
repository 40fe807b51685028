import type { Pod } from '../src/clusters/kubernetes.ts';
import { NOTHING, plus, requestsOf } from '../src/clusters/scaler/amounts.ts';
import { type Decision, decide, type Size } from '../src/clusters/scaler/decide.ts';
import { roomOf } from '../src/clusters/scaler/sizes.ts';
import { MAX_NODES } from '../src/kinds/node-network.ts';
import { RESERVED } from '../src/kinds/node-resources.ts';
import { GiB } from '../src/kinds/quantity.ts';
import { type Figure, medians } from './measure.ts';

const sized = (cpus: number): Size => ({ cpus, mem: 4 * cpus * GiB, disk: 100 * GiB });
const OFFER = { did: 'did:plc:bench', ...sized(16) };
const SEEDS = 10;

/** Millicores and MiB, from a source of numbers in [0, 1). */
type Shape = (random: () => number) => [number, number];

const between = (random: () => number, least: number, most: number) =>
  Math.round(least * (most / least) ** random());

const SHAPES = {
  small: (random) => [between(random, 50, 500), between(random, 64, 512)],
  mixed: (random) => [between(random, 50, 4000), between(random, 64, 8192)],
  large: (random) => [between(random, 1000, 7000), between(random, 1024, 16_384)],
  hungry: (random) => [between(random, 100, 2000), between(random, 512, 16_384)],
} satisfies Record<string, Shape>;

/** `count` pods, in Deployments of up to `mostReplicas`. */
function workload(shape: Shape, count: number, seed: number, mostReplicas: number): Pod[] {
  let state = seed * 7919;
  const random = () => (state = (state * 48_271) % 2_147_483_647) / 2_147_483_647;
  const pods: Pod[] = [];
  while (pods.length < count) {
    const [cpu, memory] = shape(random);
    for (let left = between(random, 1, mostReplicas); left > 0 && pods.length < count; left--) {
      const name = `pod-${pods.length}`;
      const metadata = {
        namespace: 'default',
        name,
        uid: name,
        resourceVersion: '1',
        generation: 1,
        creationTimestamp: '2026-01-01T00:00:00Z',
      };
      const containers = [{ name, resources: { requests: { cpu: `${cpu}m`, memory: `${memory}Mi` } } }];
      pods.push({ apiVersion: 'v1', kind: 'Pod', metadata, spec: { containers } });
    }
  }
  return pods;
}

function decisionFor(pods: Pod[], sizes: Size[] = []): Decision {
  const cluster = { daemonSets: [], nodes: [], offers: [OFFER], maxNodes: MAX_NODES, idleHoldMs: 0, sizes };
  const decision = decide({ now: Date.now(), pods, ...cluster });
  if (decision.rent.flatMap((node) => node.pods).length !== pods.length)
    throw new Error('a pod was left out');
  return decision;
}

/** CPU time, which a busy host changes less than the clock's. No two pods are alike, which is the slow case. */
function timeFor(count: number, repeats: number): () => Promise<number> {
  const pods = workload(SHAPES.small, count, 1, 1);
  return async () => {
    const began = process.cpuUsage();
    for (let repeat = 0; repeat < repeats; repeat++) decisionFor(pods);
    const { user, system } = process.cpuUsage(began);
    return (user + system) / 1000 / repeats;
  };
}

/**
 * The fewest CPUs that any packing could rent, even if pods could be cut up: their requests, and what is reserved on
 * the fewest nodes that hold them. Listed sizes tie CPUs to memory, so there the memory asks for CPUs too.
 */
function lowerBound(pods: Pod[], sizes: Size[]): number {
  const need = pods.reduce((sum, { spec }) => plus(sum, requestsOf(spec)), NOTHING);
  const room = roomOf(OFFER);
  const nodes = Math.ceil(Math.max(need.cpu / room.cpu, need.mem / room.mem, need.pods / room.pods));
  const forMemory = sizes.length > 0 ? ((need.mem + nodes * RESERVED.mem) * OFFER.cpus) / OFFER.mem : 0;
  return Math.ceil(Math.max((need.cpu + nodes * RESERVED.millicores) / 1000, forMemory));
}

/** The workload on which the most is rented above the bound. */
function waste(what: string, sizes: Size[]): Figure {
  const trials = Object.entries(SHAPES).flatMap(([name, shape]) =>
    [200, 1000].flatMap((count) =>
      Array.from({ length: SEEDS }, (_, seed) => {
        const pods = workload(shape, count, seed + 1, 20);
        const value = decisionFor(pods, sizes).rent.reduce((sum, { size }) => sum + size.cpus, 0);
        return {
          value,
          floor: { value: lowerBound(pods, sizes), of: `the bound, for ${count} ${name} pods` },
        };
      }),
    ),
  );
  const worst = trials.reduce((a, b) => (b.value / b.floor.value > a.value / a.floor.value ? b : a));
  return { what, ...worst, unit: 'CPUs', target: Math.floor(1.1 * worst.floor.value) };
}

export async function scaler(): Promise<Figure[]> {
  const wasted = [
    waste('rented at worst, in any size', []),
    waste('rented at worst, in listed sizes', [2, 4, 8, 16].map(sized)),
  ];
  const { few, many } = await medians(15, { few: timeFor(500, 10), many: timeFor(5000, 1) });
  return [
    {
      what: 'the decision for 5,000 pending pods',
      value: many,
      unit: 'ms',
      floor: { value: few, of: 'that for 500' },
      target: Math.min(1000, 15 * few),
    },
    ...wasted,
  ];
}

import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { BidderInstance } from '../../bidder/bidder.ts';
import type { Activity, Pass } from '../../control/activity.ts';
import type { Load } from '../../control/work-queue.ts';
import { type Clock, SECOND } from '../../host/clock.ts';
import { packageVersion } from '../../host/package.ts';
import type { Resource } from '../../kinds/kind.ts';
import type { Components } from '../components.ts';
import { partiesOf } from './checks.ts';
import type { Health } from './health.ts';
import { type Move, RENTAL_OUTCOMES } from './moves.ts';

// No label holds the name of a contract, a workspace or a peer, or any text of a peer's: those have no bound.

export interface Metrics {
  registry: Registry;
  observe(seen: Pass | Move): void;
}

interface Sources {
  activity: Activity;
  health: Health;
  clock: Clock;
  components(): Components | undefined;
}

type Sample = [value: number, ...labels: string[]];

const PASS_BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60];
const HELD_BUCKETS = [0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 900];
const QUEUE = ['controller', 'kind'];
/** Shown even when there are none, so that a graph has no gaps. */
const LIVE_PHASES = ['Pending', 'Requesting', 'Held', 'Releasing', 'Abandoned'];

export function defineMetrics(sources: Sources): Metrics {
  const registry = new Registry();
  const registers = [registry];
  const passes = new Counter({
    name: 'tender_passes_total',
    help: 'Passes of a controller over one object.',
    labelNames: [...QUEUE, 'outcome'],
    registers,
  });
  const passTime = new Histogram({
    name: 'tender_pass_duration_seconds',
    help: 'How long a pass took.',
    labelNames: QUEUE,
    buckets: PASS_BUCKETS,
    registers,
  });
  const rentals = new Counter({
    name: 'tender_rentals_total',
    help: 'Contracts that became Held, and those that ended: released, lost or failed.',
    labelNames: ['outcome'],
    registers,
  });
  const timeToHeld = new Histogram({
    name: 'tender_time_to_held_seconds',
    help: 'From the creation of a contract to Held.',
    buckets: HELD_BUCKETS,
    registers,
  });
  const bids = new Counter({
    name: 'tender_bid_phases_total',
    help: 'Bids that entered each phase.',
    labelNames: ['phase'],
    registers,
  });
  for (const outcome of RENTAL_OUTCOMES) rentals.inc({ outcome }, 0);
  const cpu = new Counter({
    name: 'process_cpu_seconds_total',
    help: 'User and system time of the daemon.',
    registers,
    collect() {
      const { user, system } = process.cpuUsage();
      cpu.reset();
      cpu.inc((user + system) / 1e6);
    },
  });
  defineGauges(registry, sources);

  function observe(seen: Pass | Move): void {
    if ('bid' in seen) return bids.inc({ phase: seen.bid });
    if ('rental' in seen) {
      if (seen.ms !== undefined) timeToHeld.observe(seen.ms / SECOND);
      return rentals.inc({ outcome: seen.rental });
    }
    const { controller, kind, outcome, ms } = seen;
    passes.inc({ controller, kind, outcome });
    passTime.observe({ controller, kind }, ms / SECOND);
  }
  return { registry, observe };
}

function defineGauges(registry: Registry, { activity, health, clock, components }: Sources): void {
  /** Read at each scrape. Samples with the same labels are merged, by default into their sum. */
  function gauge(
    name: string,
    help: string,
    labelNames: string[],
    read: () => Sample[] | Promise<Sample[]>,
    merge = (a: number, b: number) => a + b,
  ): void {
    const metric: Gauge = new Gauge({
      name,
      help,
      labelNames,
      registers: [registry],
      async collect() {
        const merged = new Map<string, Sample>();
        for (const [value, ...labels] of await read()) {
          const earlier = merged.get(labels.join());
          merged.set(labels.join(), [earlier ? merge(earlier[0], value) : value, ...labels]);
        }
        metric.reset();
        for (const [value, ...labels] of merged.values()) metric.labels(...labels).set(value);
      },
    });
  }

  const queues = (of: (load: Load) => number) => () =>
    [...activity.workers].map(({ controller, kind, load }): Sample => [of(load()), controller, kind]);
  const age = ({ longest }: Load) => (longest ? Math.max(0, clock.now() - longest.since) / SECOND : 0);
  gauge(
    'tender_queue_depth',
    'Objects that wait for a worker.',
    QUEUE,
    queues(({ waiting }) => waiting),
  );
  gauge(
    'tender_queue_active',
    'Passes under way.',
    QUEUE,
    queues(({ running }) => running),
  );
  gauge(
    'tender_queue_retrying',
    'Objects whose last pass failed.',
    QUEUE,
    queues(({ failing }) => failing),
  );
  gauge(
    'tender_queue_longest_pass_seconds',
    'The age of the oldest pass under way.',
    QUEUE,
    queues(age),
    Math.max,
  );

  function phases(kind: string): Sample[] {
    const objects = [...activity.workers].flatMap((each) => (each.kind === kind ? each.objects() : []));
    const once = new Map(objects.map((object) => [object.metadata.uid, object]));
    return [...once.values()].map((object: Resource & { status?: { phase?: string } }) => [
      1,
      object.status?.phase ?? 'Pending',
    ]);
  }
  gauge('tender_contracts', 'Contracts in each phase.', ['phase'], () => [
    ...LIVE_PHASES.map((phase): Sample => [0, phase]),
    ...phases('ComputeContract'),
  ]);
  gauge('tender_bids', 'Bids in each phase.', ['phase'], () => phases('Bid'));
  gauge('tender_clusters', 'Clusters in each phase.', ['phase'], () => phases('Cluster'));

  const bidders = (of: (capacity: BidderInstance['capacity']) => number | undefined) => () =>
    (components()?.bidder.running() ?? []).flatMap(({ object, instance }): Sample[] => {
      const value = of(instance.capacity);
      return value === undefined ? [] : [[value, object.metadata.name]];
    });
  for (const [part, unit] of [
    ['cpus', 'cpus'],
    ['mem', 'memory_bytes'],
    ['disk', 'disk_bytes'],
  ] as const) {
    gauge(
      `tender_bidder_capacity_${unit}`,
      'What may be sold at a time, with overcommit.',
      ['bidder'],
      bidders(({ total }) => total[part]),
    );
    gauge(
      `tender_bidder_sold_${unit}`,
      'What is sold or reserved.',
      ['bidder'],
      bidders((each) => each.used()[part]),
    );
  }
  gauge(
    'tender_bidder_capacity_guests',
    'The limit of guests, if there is one.',
    ['bidder'],
    bidders(({ limits }) => limits.maxConcurrentGuests),
  );
  gauge(
    'tender_bidder_sold_guests',
    'Guests that are sold or reserved.',
    ['bidder'],
    bidders((each) => each.used().guests),
  );

  gauge('tender_streams', 'Streams of bidders and requesters in each state.', ['kind', 'state'], () => {
    const all = components();
    return (all ? partiesOf(all) : []).flatMap(({ object, streams }) =>
      streams.map(({ state }): Sample => [1, object.kind, state]),
    );
  });
  gauge('tender_check_passing', 'Whether a check of /readyz passes.', ['check'], async () =>
    (await health.examine('readyz')).map(({ name, problem }) => [problem ? 0 : 1, name]),
  );
  gauge('tender_build_info', 'The version of Tender.', ['version'], () => [[1, packageVersion()]]);
  gauge('process_resident_memory_bytes', 'Resident memory of the daemon.', [], () => [
    [process.memoryUsage.rss()],
  ]);
  gauge('process_start_time_seconds', 'When the daemon started.', [], () => [
    [performance.timeOrigin / SECOND],
  ]);
}

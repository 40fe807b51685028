import type { Activity } from '../../control/activity.ts';
import type { Runtime } from '../../control/runtime.ts';
import { type Clock, MINUTE } from '../../host/clock.ts';
import type { Home } from '../../host/home.ts';
import type { StreamStatus } from '../../kinds/delivery.ts';
import type { Resource } from '../../kinds/kind.ts';
import { DEFAULT_WORKSPACE } from '../../kinds/names.ts';
import { Plc } from '../../kinds/network.ts';
import { formatDuration } from '../../kinds/quantity.ts';
import { Database } from '../../store/database.ts';
import type { Vault } from '../../vault/vault.ts';
import type { Components } from '../components.ts';
import { listed } from '../lifetime.ts';
import type { Health } from './health.ts';

/** A pass waits for nothing that has no timeout, and the longest of those are about two minutes. */
const LONGEST_PASS = 5 * MINUTE;

interface Parts {
  runtime: Runtime;
  vault: Vault;
  components: Components;
  home: Home;
}

/** The checks of what every daemon has. */
export function addChecks(health: Health, { runtime, vault, components, home }: Parts): void {
  // Whether these exist does not matter. Asking does.
  health.add('store', async () => {
    await runtime.store.get(Plc, { namespace: DEFAULT_WORKSPACE, name: 'health' });
    await Database.probe(home.path('store.db'));
  });
  health.add('vault', async () => {
    if (vault.health.outage) throw vault.health.outage;
    await vault.workspace(DEFAULT_WORKSPACE).get({ path: 'health' });
    await Database.probe(home.path('vault'));
  });
  health.add('databases', () => Database.probe(home.path('components')));
  health.add('components', () => blame(components.troubles()));
  health.add('bidding', () =>
    blame(components.bidder.running().map(({ object, instance }) => [object, instance.hindrance()])),
  );
  health.add('streams', () =>
    blame(partiesOf(components).map(({ object, streams }) => [object, outage(streams)])),
  );
}

export function wedged({ workers }: Activity, clock: Clock): string | undefined {
  const stuck = [...workers].flatMap(({ controller, kind, load }) => {
    const { longest } = load();
    const ms = clock.now() - (longest?.since ?? Infinity);
    return ms > LONGEST_PASS
      ? `${controller} has been at ${kind} ${longest?.key} for ${formatDuration(ms)}`
      : [];
  });
  return listed(stuck) || undefined;
}

/** The bidders and requesters that run here, with the streams that each follows. */
export function partiesOf({
  bidder,
  requester,
}: Components): { object: Resource; streams: StreamStatus[] }[] {
  return [...bidder.running(), ...requester.running()].map(({ object, instance }) => ({
    object,
    streams: (instance.status as { streams?: StreamStatus[] }).streams ?? [],
  }));
}

/** One stream that works is enough to trade by. */
function outage(streams: StreamStatus[]): string | undefined {
  const [first] = streams;
  if (!first || streams.some(({ state }) => state === 'Following')) return undefined;
  return `it has had no stream from ${first.url} since ${first.since} (${first.message ?? 'connecting'})`;
}

function blame(problems: [Resource, string | undefined][]): string | undefined {
  const lines = problems.flatMap(([{ kind, metadata }, problem]) => {
    const where = metadata.namespace === DEFAULT_WORKSPACE ? '' : ` (-n ${metadata.namespace})`;
    return problem ? `${kind.toLowerCase()}/${metadata.name}${where}: ${problem}` : [];
  });
  return listed(lines) || undefined;
}

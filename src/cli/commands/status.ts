import type { Api } from '../../client/api.ts';
import { clustersOf } from '../../client/clusters.ts';
import { daemonStatus, failingChecks } from '../../client/daemon.ts';
import { liveContracts } from '../../client/objects.ts';
import type { StreamStatus } from '../../kinds/delivery.ts';
import { endOf } from '../../kinds/lease-terms.ts';
import { formatDuration } from '../../kinds/quantity.ts';
import { action, command } from '../command.ts';
import { firewallLines, standingLines } from '../market-report.ts';
import { columns, type Format, formatOption, print, printData } from '../output.ts';
import { storeLines } from '../store-options.ts';
import { vaultLines } from '../vault-report.ts';

export const status = command(
  'status',
  'Show the daemon, its services, its clusters and what is rented. It starts nothing',
  {
    'Look it over': 'tender status',
    "Get the daemon's pid": 'tender status -o json | jq .pid',
  },
)
  .addOption(formatOption())
  .action(action(show));

async function show(api: Api, { output }: { output?: Format }) {
  const home = api.home.dir;
  const daemon = await daemonStatus(api);
  if (!daemon) {
    return output
      ? printData({ running: false, home }, output)
      : print(`No daemon serves ${home}. Start one with: tender up`);
  }
  const components = daemon.components.map(
    ({ kind, metadata: { namespace, name }, status: { phase, endpoint, did, message, next, ...more } }) => ({
      kind,
      namespace,
      name,
      phase,
      endpoint,
      did,
      message,
      next,
      streams: (more as { streams?: StreamStatus[] }).streams,
    }),
  );
  const contracts = (await liveContracts(api)).map(({ metadata: { namespace, name }, status }) => ({
    namespace,
    name,
    phase: status.phase,
    expiresAt: endOf(status),
  }));
  const clusters = (await clustersOf(api).list({ allWorkspaces: true })).items.map(
    ({ metadata: { namespace, name }, status: { phase, URL, message } }) => ({
      namespace,
      name,
      phase,
      URL,
      message,
    }),
  );
  const failing = await failingChecks(api);
  if (output)
    return printData({ running: true, home, ...daemon, failing, components, clusters, contracts }, output);

  const label = ({ namespace, name }: { namespace: string; name: string }) =>
    namespace === api.workspace ? name : `${name} (-n ${namespace})`;
  const age = formatDuration(Date.now() - Date.parse(daemon.startedAt));
  const left = (time?: string) => (time ? `expires in ${formatDuration(Date.parse(time) - Date.now())}` : '');
  print(
    `Tender ${daemon.version} has served ${home} for ${age} (pid ${daemon.pid}${daemon.automatic ? '; it leaves when idle' : ''}).`,
    ...storeLines(daemon),
    ...vaultLines(daemon),
    ...standingLines(daemon),
    ...firewallLines(daemon),
    ...(daemon.monitor ? [`Health and metrics are served at ${daemon.monitor}.`] : []),
    ...failing.map(({ name, problem }) => `The check "${name}" fails: ${problem}`),
    '',
    ...columns([
      ...components.flatMap((each) => [
        [
          `${each.kind.toLowerCase()}/${label(each)}`,
          each.phase,
          each.endpoint ?? '',
          each.message ?? each.did ?? '',
        ],
        ...(each.streams ?? []).map(streamRow),
      ]),
      ...clusters.map((each) => [`cluster/${label(each)}`, each.phase, each.URL ?? '', each.message ?? '']),
    ]),
    ...new Set(components.flatMap(({ phase, next }) => (phase === 'Ready' && next) || [])),
    '',
    ...(contracts.length > 0
      ? columns(contracts.map((each) => [`contract/${label(each)}`, each.phase, left(each.expiresAt)]))
      : ['Nothing is rented.']),
  );
}

function streamRow({ protocol, state, url, lagSeconds, message }: StreamStatus): string[] {
  const lag = lagSeconds ? `about ${formatDuration(lagSeconds * 1000)} behind` : 'up to date';
  return [`  ${protocol}`, state, url, state === 'Following' ? lag : (message ?? '')];
}

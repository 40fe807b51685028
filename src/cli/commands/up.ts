import type { Api } from '../../client/api.ts';
import { bringDown, type DaemonStatus, daemonStatus } from '../../client/daemon.ts';
import { startDaemon } from '../../client/spawn.ts';
import { delay, SECOND, systemClock } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import type { MarketSettings } from '../../kinds/settings.ts';
import type { StoreChoice } from '../../kinds/store-choice.ts';
import { arrange } from '../arrange.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { profiles, withPlaceOptions, withSaleOptions } from '../market-options.ts';
import { firewallLines, gatewayLines, standingLines } from '../market-report.ts';
import { note, print } from '../output.ts';
import { during } from '../progress.ts';
import { storeChoiceOf, storeLines, withStoreOptions } from '../store-options.ts';
import { takeVaultWish, withVaultOptions } from '../vault-options.ts';
import { outageLines, vaultLines } from '../vault-report.ts';

export const up = command('up', 'Start the daemon with a profile, and keep it running', {
  'Start a local market with three bidders': 'tender up --bidders 3',
  'Make every machine a VM, and keep two ready': 'tender up --backend qemu --warm 2',
  'Let guests reach one host of the LAN': 'tender up --allow 192.168.1.20/32',
  'Run a market for friends, and sell this host on it': 'tender up --profile network,bidder',
  'Sell part of this host in the market that you have joined': 'tender up --profile bidder --cpus 4 --mem 8G',
  'Rent machines and run clusters for other people': 'tender up --profile gateway',
  'Keep the objects on a Kubernetes API server': 'tender up --kubeconfig tender.kubeconfig',
  'Keep the secrets on OpenBao or Vault': 'tender up --vault https://vault.example.com:8200',
  'Go back to the local market': 'tender up --profile local',
})
  .option(
    '--profile <profiles>',
    'local, or any of requester, bidder and network; gateway goes with any (default: as before, or local)',
    profiles,
  )
  .offer(offers.profiles())
  .option('--foreground', 'stay attached, and log to stdout')
  .action(action(start));
withVaultOptions(withStoreOptions(withSaleOptions(withPlaceOptions(up))));

type Flags = MarketSettings & Partial<StoreChoice> & { foreground?: boolean };

async function start(api: Api, { foreground, kubeconfig, context, ...given }: Flags) {
  const running = await daemonStatus(api);
  if (running && foreground) {
    throw new TenderError('AlreadyRunning', `a daemon already serves ${api.home.dir} (pid ${running.pid})`, {
      next: 'Stop it first with: tender down --keep',
    });
  }
  const [wish, flags] = takeVaultWish(given, api.home, running);
  const choices = Object.entries({ store: storeChoiceOf({ kubeconfig, context }, running), vault: wish });
  const args = choices.flatMap(([name, choice]) => (choice ? `--${name}=${JSON.stringify(choice)}` : []));
  const launch = () => during('starting the daemon', () => startDaemon(api.home, foreground, args));
  const started = foreground || args.length > 0 ? await launch() : undefined;
  // Another command's daemon may have got there first.
  if (kubeconfig) storeChoiceOf({ kubeconfig, context }, await daemonStatus(api));
  const attached = foreground ? started : undefined;
  if (attached && !(await outlastOutage(api))) return attached.exited;
  const daemon = await arrange(api, flags).catch(async (error: unknown) => {
    if (attached) await bringDown(api, true);
    throw error;
  });
  if (running?.profiles?.includes('network') && !daemon.profiles?.includes('network'))
    note(
      'warning: the market that this home ran has stopped. To start it again: tender up --profile network',
    );
  if (running) await warnOfMonitor(api, running);
  if (attached) return attached.exited;
  print(
    `${daemon.market ? 'Tender' : 'The local market'} is up (pid ${daemon.pid}, home ${api.home.dir}).`,
    ...storeLines(daemon),
    ...vaultLines(daemon),
    ...(daemon.market ? [...standingLines(daemon), ...firewallLines(daemon)] : []),
    ...gatewayLines(daemon),
  );
  if (daemon.market && daemon.profiles?.includes('network')) print('To let someone in: tender invite');
}

/** A service that failed would be restarted in vain. False if the daemon has gone meanwhile. */
async function outlastOutage(api: Api): Promise<boolean> {
  let daemon = await daemonStatus(api);
  note(...outageLines(daemon ?? {}));
  for (; daemon?.vault?.outage; daemon = await daemonStatus(api)) await delay(systemClock, SECOND);
  return daemon !== undefined;
}

async function warnOfMonitor({ home }: Api, daemon: DaemonStatus): Promise<void> {
  const { monitor } = (await import('../../kinds/config-file.ts')).readSettings(home);
  if (!monitor || (monitor.port === 0 ? daemon.monitor : daemon.monitor?.endsWith(`:${monitor.port}`)))
    return;
  note('warning: "monitor" is read when the daemon starts. To apply it: tender down --keep && tender up');
}

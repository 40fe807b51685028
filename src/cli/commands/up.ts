import type { Api } from '../../client/api.ts';
import { bringDown, bringUp, type DaemonStatus, daemonStatus } from '../../client/daemon.ts';
import { startDaemon } from '../../client/spawn.ts';
import { delay, SECOND, systemClock } from '../../host/clock.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import type { MarketSettings } from '../../kinds/settings.ts';
import type { StoreChoice } from '../../kinds/store-choice.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { tooOld } from '../failure.ts';
import { profiles, withPlaceOptions, withSaleOptions } from '../market-options.ts';
import { firewallLines, gatewayLines, standingLines, warningLines } from '../market-report.ts';
import { note, print } from '../output.ts';
import { prepare } from '../prepare.ts';
import { during } from '../progress.ts';
import { warnOfPublicRepo } from '../public-repo.ts';
import { storeChoiceOf, storeLines, withStoreOptions } from '../store-options.ts';
import { storedStanding } from '../stored-standing.ts';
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

/** Applies the flags over the variables and the config file, with progress and warnings, and makes the daemon stay. */
export async function arrange(api: Api, flags: MarketSettings): Promise<DaemonStatus> {
  const configured = (await import('../../kinds/config-file.ts')).readConfigured(api.home);
  const before = await daemonStatus(api, { start: true });
  const isCurrent = before?.profiles !== undefined;
  const settings = isCurrent ? { ...flags, configured } : forReleased(flags);
  const known = await prepare(api, settings).then(
    () => settings,
    (error: unknown) => {
      if (hasReason(error, 'NotFound')) return forOldest(settings);
      throw error;
    },
  );
  const accounts = [before?.market?.did, ...storedStanding(api.home).accounts];
  const info = await during('bringing the services up', () => bringUp(api, known));
  const daemon = (await daemonStatus(api)) ?? { ...info, components: [] };
  if (daemon.market && !accounts.includes(daemon.market.did)) warnOfPublicRepo();
  note(...warningLines(daemon));
  return daemon;
}

/** A daemon from before an upgrade has only a local market, and refuses settings that it does not know. */
function forReleased({ profile = ['local'], ...flags }: MarketSettings): MarketSettings {
  const name = Object.keys(flags).find((each) => !/^(bidders|maxGuests|backend|warm|allow)$/.test(each));
  if (!profile.includes('local')) throw tooOld(`--profile ${profile.join(',')}`);
  if (name) throw tooOld(`--${name.replace(/[A-Z]/g, '-$&').toLowerCase()}`);
  return flags;
}

/** One older still has nothing to prepare, and runs only namespace guests. */
function forOldest({ backend = 'namespace', warm, allow, ...known }: MarketSettings): MarketSettings {
  const flag =
    backend !== 'namespace' ? `--backend ${backend}` : warm ? '--warm' : allow?.length && '--allow';
  if (flag) throw tooOld(flag);
  return known;
}

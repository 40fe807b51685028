import type { Api } from '../client/api.ts';
import { bringUp, type DaemonStatus, daemonStatus, prepareFor } from '../client/daemon.ts';
import { hasReason } from '../host/errors.ts';
import type { MarketSettings } from '../kinds/settings.ts';
import { tooOld } from './failure.ts';
import { warningLines } from './market-report.ts';
import { note } from './output.ts';
import { during } from './progress.ts';
import { warnOfPublicRepo } from './public-repo.ts';
import { storedStanding } from './stored-standing.ts';

/** Applies the flags over the variables and the config file, with progress and warnings, and makes the daemon stay. */
export async function arrange(api: Api, flags: MarketSettings): Promise<DaemonStatus> {
  const configured = (await import('../kinds/config-file.ts')).readConfigured(api.home);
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

/** Has the daemon build and install what the settings need, and shows how far it is. */
export function prepare(api: Api, settings: MarketSettings): Promise<void> {
  return during('preparing this host', ({ step }) => prepareFor(api, settings, step));
}

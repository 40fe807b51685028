import { Option } from 'commander';
import { whileEnding } from '../../client/abandon.ts';
import type { Api } from '../../client/api.ts';
import { liveClusters } from '../../client/clusters.ts';
import { bringDown, daemonStatus } from '../../client/daemon.ts';
import { stopRestarts } from '../../client/entries.ts';
import { liveContracts } from '../../client/objects.ts';
import { salesOf } from '../../client/sales.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import { isAbandoned } from '../../kinds/contract-phase.ts';
import type { Sale } from '../../kinds/sales.ts';
import { forceOption, warnOfAbandoned } from '../abandoned.ts';
import { action, command } from '../command.ts';
import { counted, note, print } from '../output.ts';
import { during } from '../progress.ts';
import { stopAll } from './cluster.ts';
import { evictAll } from './evict.ts';
import { releaseAll } from './release.ts';

export const down = command('down', 'Stop the daemon', {
  'Give every machine back, then stop': 'tender down --release',
  'Stop, and leave the machines for the next daemon to adopt': 'tender down --keep',
})
  .addOption(new Option('--release', 'stop every cluster and release every machine first').conflicts('keep'))
  .addOption(new Option('--evict', 'end the guests that others rent here first').conflicts('keep'))
  .addOption(forceOption().implies({ release: true }).conflicts('keep'))
  .option('--keep', 'leave machines and clusters running')
  .action(action(stop));

async function stop(api: Api, { release = false, evict = false, keep = false, force = false }) {
  // Machines outlive a daemon, so one may have to be started to find out about them.
  const mayHoldMachines = !keep && api.home.hasStore;
  if (!mayHoldMachines && !(await isRunning(api))) return print('The daemon is not running.');
  const others = await rentedByOthers(api, keep);
  if (others.length > 0 && !keep && !evict) {
    throw new TenderError('Conflict', `others rent ${counted(others.length, 'guest')} on this host`, {
      next: 'Wait for their end with "tender drain --wait", end them by adding --evict, or leave them running with "tender down --keep". See: tender guests',
    });
  }
  // Clusters go first, or they would rent new nodes.
  const clusters = release ? await liveClusters(api) : [];
  await whileEnding(api, clusters, () => stopAll(api, clusters), { force });
  if (release) await during('stopping the restarts of entries', () => stopRestarts(api));
  const live = keep ? [] : await liveContracts(api);
  if (release)
    await releaseAll(
      api,
      live.filter((each) => !isAbandoned(each)),
      { force },
    );
  if (others.length > 0 && evict) await evictOthers(api);
  await during('stopping the daemon', () => bringDown(api, keep));
  if (others.length > 0 && keep)
    note(
      `warning: others rent ${counted(others.length, 'guest')} here. Until "tender up", a guest cannot be reached or released, and does not expire.`,
    );
  warnOfAbandoned(live.filter(isAbandoned));
  print('The daemon has stopped.');
}

/** One that cannot give its status, as when its store is away, can still be stopped. */
function isRunning(api: Api): Promise<boolean> {
  return daemonStatus(api).then(Boolean, () => true);
}

async function rentedByOthers(api: Api, keep: boolean): Promise<Sale[]> {
  try {
    return (await salesOf(api)).items.filter(({ renter }) => !renter.own);
  } catch (error) {
    // A daemon from before an upgrade has no such route, and one that is unwell must still stop with --keep.
    if (keep || hasReason(error, 'NotFound')) return [];
    throw error;
  }
}

/** Until none is left, since the bidder goes on selling meanwhile. */
async function evictOthers(api: Api): Promise<void> {
  for (;;) {
    const { bidders, items } = await salesOf(api);
    const others = items.filter(({ renter }) => !renter.own);
    if (others.length === 0) return;
    await evictAll(api, { bidders, items: others });
  }
}

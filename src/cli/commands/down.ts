import { existsSync } from 'node:fs';
import { Option } from 'commander';
import type { Api } from '../../client/api.ts';
import { liveClusters } from '../../client/clusters.ts';
import { bringDown, daemonStatus, liveContracts } from '../../client/daemon.ts';
import { stopRestarts } from '../../client/entries.ts';
import { action, command } from '../command.ts';
import { print } from '../output.ts';
import { stopAll } from './cluster.ts';
import { releaseAll } from './release.ts';

export const down = command('down', 'Stop the daemon', {
  'Give every machine back, then stop': 'tender down --release',
  'Stop, and leave the machines for the next daemon to adopt': 'tender down --keep',
})
  .addOption(new Option('--release', 'stop every cluster and release every machine first').conflicts('keep'))
  .option('--keep', 'leave machines and clusters running')
  .action(action(stop));

async function stop(api: Api, { release = false, keep = false }) {
  // Machines outlive a daemon, so one may have to be started to find out about them.
  const mayHoldMachines = !keep && existsSync(api.home.path('store.db'));
  if (!mayHoldMachines && !(await daemonStatus(api))) return print('The daemon is not running.');
  // Clusters go first, or they would rent new nodes.
  if (release) await stopAll(api, await liveClusters(api));
  if (release) await stopRestarts(api);
  const live = keep ? [] : await liveContracts(api);
  if (release) await releaseAll(api, live);
  await bringDown(api, keep);
  print('The daemon has stopped.');
}

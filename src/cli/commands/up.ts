import { Option } from 'commander';
import type { Api } from '../../client/api.ts';
import { bringDown, bringUp, daemonStatus, prepareFor } from '../../client/daemon.ts';
import { startDaemon } from '../../client/spawn.ts';
import { hasReason, TenderError } from '../../host/errors.ts';
import { MAX_LOCAL_BIDDERS, MAX_WARM, type MarketSettings } from '../../kinds/local-api.ts';
import { MACHINE_BACKENDS } from '../../kinds/names.ts';
import { action, command } from '../command.ts';
import { note, print } from '../output.ts';
import * as parse from '../parse.ts';

export const up = command('up', 'Start the daemon and its local market, and keep them running', {
  'Start a market with three bidders': 'tender up --bidders 3',
  'Make every machine a VM, and keep two ready': 'tender up --backend qemu --warm 2',
  'Let guests reach one host of the LAN': 'tender up --allow 192.168.1.20/32',
  'Run under a service manager': 'tender up --foreground',
})
  .addOption(new Option('--profile <profile>', 'what to run').choices(['local']).default('local'))
  .addOption(
    new Option('--backend <backend>', 'what machines are made of (default: as before, or auto)').choices([
      'auto',
      ...MACHINE_BACKENDS,
    ]),
  )
  .option(
    '--bidders <count>',
    'how many local bidders (default: as before, or 1)',
    parse.whole(0, MAX_LOCAL_BIDDERS),
  )
  .option('--max-guests <count>', 'the most guests that each of them runs at once', parse.whole(0, 100_000))
  .option('--warm <count>', 'how many VMs to keep ready (default: as before, or 0)', parse.whole(0, MAX_WARM))
  .option(
    '--allow <range>',
    'the private IPv4 ranges that new guests may reach, or "none"; repeatable',
    parse.ranges,
  )
  .option('--foreground', 'stay attached, and log to stdout')
  .action(action(start));

async function start(
  api: Api,
  { bidders, maxGuests, backend, warm, allow, foreground }: MarketSettings & { foreground?: boolean },
) {
  const running = foreground ? await daemonStatus(api) : undefined;
  if (running) {
    throw new TenderError('AlreadyRunning', `a daemon already serves ${api.home.dir} (pid ${running.pid})`, {
      next: 'Stop it first with: tender down --keep',
    });
  }
  const attached = foreground ? await startDaemon(api.home, true) : undefined;
  const wanted = { bidders, maxGuests, backend, warm, allow };
  const settings = await prepareFor(api, wanted, (step) => note(`... ${step}`)).then(
    () => wanted,
    async (error: unknown) => {
      if (hasReason(error, 'NotFound')) return forOlderDaemon(wanted);
      if (attached) await bringDown(api, true);
      throw error;
    },
  );
  const { pid } = await bringUp(api, settings);
  // What a person has suspended or deleted is left so, which "up" must not hide.
  for (const { kind, metadata, status } of (await daemonStatus(api))?.components ?? []) {
    const state = metadata.deletionTimestamp ? 'being deleted' : status.ready ? undefined : status.phase;
    const name = `${kind.toLowerCase()}/${metadata.name}`;
    if (state) note(`warning: ${name} is ${state}. See: tender why ${name} -n ${metadata.namespace}`);
  }
  if (attached) return attached.exited;
  print(`The local market is up (pid ${pid}, home ${api.home.dir}).`);
}

/** A daemon from before an upgrade has nothing to prepare, runs only namespace guests, and refuses settings that it does not know. */
function forOlderDaemon({ backend = 'namespace', warm, allow, ...known }: MarketSettings): MarketSettings {
  const flag =
    backend !== 'namespace' ? `--backend ${backend}` : warm ? '--warm' : allow?.length && '--allow';
  if (!flag) return known;
  throw new TenderError('OldDaemon', `the running daemon is from an older Tender, which has no ${flag}`, {
    next: 'Stop it with "tender down --keep", which ends no machine, and try again.',
  });
}

import { lstatSync } from 'node:fs';
import { join } from 'node:path';
import type { Api } from '../../client/api.ts';
import { codeOf, messageOf } from '../../host/errors.ts';
import { refuseNewerHome } from '../../host/formats.ts';
import type { Home } from '../../host/home.ts';
import { cutLog, KEPT_LOG_BYTES } from '../../host/log-bounds.ts';
import type { Pruned, PruneOptions } from '../../machines/images/prune.ts';
import { namesIn } from '../../machines/images/usage.ts';
import { action, command } from '../command.ts';
import { FAILED } from '../failure.ts';
import { columns, type Format, formatOption, inMiB, note, print, printData } from '../output.ts';
import { during } from '../progress.ts';

export const prune = command('prune', 'Free the disk space of old images, VM templates and logs', {
  'See what would go': 'tender prune --dry-run',
  'Free all that can be built again': 'tender prune --all',
})
  .option('--all', 'remove every image and template that is not in use')
  .option('--dry-run', 'change nothing')
  .addOption(formatOption())
  .action(action(free));

async function free(api: Api, { all, dryRun = false, output }: PruneOptions & { output?: Format }) {
  refuseNewerHome(api.home.dir);
  const { pruneCache } = await import('../../machines/images/prune.ts');
  const items = await during('pruning', async ({ step }) => {
    step('looking for images, templates and logs to free');
    return [
      ...(await pruneCache({ all, dryRun })),
      ...logsOf(api.home).flatMap((log) => pruneLog(log, dryRun)),
    ];
  });
  const freedBytes = items.reduce((sum, { bytes }) => sum + bytes, 0);
  if (output) await printData({ dryRun, freedBytes, items }, output);
  else show(items, freedBytes, dryRun);
  return items.some(({ outcome }) => outcome === 'Failed') ? FAILED : 0;
}

function show(items: Pruned[], freedBytes: number, dryRun: boolean): void {
  const freed = items.filter(({ outcome }) => outcome === 'Freed');
  print(...columns(freed.map(({ kind, bytes, reason, path }) => [kind, inMiB(bytes), reason, path])));
  for (const { outcome, path, reason } of items) {
    if (outcome === 'Kept') note(`Kept ${path}: ${reason}`);
    if (outcome === 'Failed') note(`tender: cannot prune ${path}: ${reason}`);
  }
  print(freed.length === 0 ? 'nothing to free' : `${dryRun ? 'would free' : 'freed'} ${inMiB(freedBytes)}`);
}

function logsOf(home: Home): string[] {
  const planes = namesIn(home.path('clusters')).map((uid) => join(home.path('clusters'), uid));
  const logs = planes.flatMap((plane) =>
    namesIn(plane).flatMap((name) => (/\.log(\.1)?$/.test(name) ? join(plane, name) : [])),
  );
  return [home.path('daemon.log'), ...logs];
}

function pruneLog(path: string, dryRun: boolean): Pruned[] {
  try {
    const excess = lstatSync(path).size - KEPT_LOG_BYTES;
    if (excess <= 0) return [];
    const reason = `cut to its last ${inMiB(KEPT_LOG_BYTES)}`;
    return [{ kind: 'log', path, outcome: 'Freed', reason, bytes: dryRun ? excess : cutLog(path) }];
  } catch (error) {
    return codeOf(error) === 'ENOENT'
      ? []
      : [{ kind: 'log', path, outcome: 'Failed', reason: messageOf(error), bytes: 0 }];
  }
}

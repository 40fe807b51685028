import { setMaxListeners } from 'node:events';
import { type Command, Option } from 'commander';
import type { Api } from '../../client/api.ts';
import { missingArchives } from '../../client/clusters.ts';
import { isInfra, TO_RENT_AGAIN } from '../../client/entries.ts';
import { Objects } from '../../client/objects.ts';
import { isCurrent } from '../../client/readiness.ts';
import { SECOND, systemClock } from '../../host/clock.ts';
import type { Cluster } from '../../kinds/cluster.ts';
import { describeFault } from '../../kinds/manifest-fault.ts';
import { type Destination, type Rehearsal, rehearseAll } from '../../manifests/rehearse.ts';
import { commandIn } from '../advice.ts';
import { action, command } from '../command.ts';
import { describeDrift } from '../entries.ts';
import { report } from '../failure.ts';
import { filenameOption, manifestsOf } from '../manifests/option.ts';
import { note, print } from '../output.ts';
import { duration } from '../parse.ts';
import { during } from '../progress.ts';
import { labelOf, untilArrived } from '../wait.ts';

const DEFAULT_TIMEOUT_SECONDS = 600;

interface Options {
  wait?: boolean;
  timeout?: number;
  dryRun?: boolean;
}

type Rehearsed = Rehearsal & { objects: Objects };

export const apply = command('apply', 'Create or change objects to match manifests', {
  'Rent what a file declares, and wait for it': 'tender apply -f infra.yaml --wait',
  'Check a folder of manifests, and change nothing': 'tender apply -f deploy/ --dry-run',
})
  .addOption(filenameOption().makeOptionMandatory())
  .offer('files')
  .option('--wait', 'wait until each object is ready or complete, and fail if one cannot be')
  .addOption(
    new Option('--timeout <time>', 'wait, for no longer than this (default: 10m)')
      .argParser(duration)
      .implies({ wait: true }),
  )
  .addOption(
    new Option('--dry-run', 'check and say what would change, but store nothing').conflicts([
      'wait',
      'timeout',
    ]),
  )
  .action(action(applyAll));

async function applyAll(
  api: Api,
  { wait, timeout = DEFAULT_TIMEOUT_SECONDS, dryRun }: Options,
  self: Command,
) {
  const manifests = await manifestsOf(api, self);
  for (const warning of manifests.flatMap(({ warnings }) => warnings))
    warn(describeFault(warning), warning.hint);
  const rehearsals = await during('checking the manifests', () => rehearseAll(destinationOf(api), manifests));
  const rehearsed = rehearsals.map((each) => ({
    ...each,
    objects: new Objects(api, each.manifest.kind, each.manifest.key.namespace),
  }));
  for (const each of rehearsed) warnOfMissingArchives(api, each);
  if (dryRun)
    return print(...rehearsed.map(({ result, change }) => `${labelOf(result)} ${change} (dry run)`));

  for (const each of rehearsed) {
    each.result = await each.objects.apply(each.manifest.key.name, each.manifest.body);
    print(`${labelOf(each.result)} ${each.change}`);
  }
  await Promise.all(rehearsed.filter(({ change }) => change !== 'created').map(warnOfIdleEdits));
  return wait ? waitForAll(api, rehearsed, timeout * SECOND) : 0;
}

function destinationOf(api: Api): Destination {
  return {
    find: ({ kind, key }) => new Objects(api, kind, key.namespace).find(key.name),
    rehearse: ({ kind, key, body }) =>
      new Objects(api, kind, key.namespace).apply(key.name, body, { dryRun: true }),
    removal: (object) => commandIn(object.metadata.namespace, `delete ${labelOf(object)}`),
  };
}

/** An archive goes with the last cluster that names it, so a saved manifest can outlive it. */
function warnOfMissingArchives(api: Api, { manifest, result }: Rehearsed): void {
  if (result.kind !== 'Cluster') return;
  for (const name of missingArchives(api, result as Cluster))
    warn(
      `${manifest.place}: the home has no copy of ${name}, so nodes will not load it`,
      'Only "tender cluster create --preload" makes one.',
    );
}

/** "Configured" would mislead where an edit reaches no machine. */
async function warnOfIdleEdits({ objects, result }: Rehearsed): Promise<void> {
  if (!isInfra(result)) return;
  for await (const state of objects.follow(result)) {
    if (!isInfra(state) || !isCurrent(state)) continue;
    for (const { name, drift } of state.status.contracts ?? []) {
      if (drift)
        warn(`${state.metadata.name}/${name} is rented already`, `${describeDrift(drift)} ${TO_RENT_AGAIN}`);
    }
    return;
  }
}

/** Every object gets its verdict, whatever becomes of the others. */
async function waitForAll(api: Api, applied: Rehearsed[], timeoutMs: number): Promise<number> {
  const timeout = new AbortController();
  setMaxListeners(0, timeout.signal);
  const cancel = systemClock.after(timeoutMs, () => timeout.abort());
  const waits = applied.map(async ({ objects, result }) => {
    print(`${labelOf(result)} is ${await untilArrived(api, objects, result, timeout.signal)}`);
    return 0;
  });
  const codes = await Promise.all(waits.map((each) => each.catch(report)));
  cancel();
  return Math.max(...codes);
}

function warn(message: string, hint?: string): void {
  note(`warning: ${message}${hint ? `. ${hint}` : ''}`);
}

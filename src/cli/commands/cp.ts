import { existsSync } from 'node:fs';
import type { Api } from '../../client/api.ts';
import { exitCodeFor, interruption } from '../../host/signals.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { badInput } from '../failure.ts';
import { during } from '../progress.ts';
import { reach } from '../reach.ts';

export const cp = command('cp', 'Copy a file or folder to or from a held machine', {
  Upload: 'tender cp notes.txt dev:/root/',
  Download: 'tender cp dev:/var/log logs',
  'Upload to a machine of an Infra': 'tender cp site web/front:/srv/',
})
  .argument('<from>', 'a path here, or NAME:PATH')
  .offer(offers.machinePlaces, 'files')
  .argument('<to>', 'NAME:PATH, or a path here')
  .offer(offers.machinePlaces, 'files')
  .action(action(copy));

/** As in scp, a colon before any slash marks a machine, so "./a:b" is a local file. So does INFRA/ENTRY, unless that file exists. */
function remote(text: string): { name: string; path: string } | undefined {
  const [, name, path] = /^([^/:]+|[a-z0-9][a-z0-9.-]*\/[a-z0-9-]+):(.*)$/s.exec(text) ?? [];
  if (name?.includes('/') && existsSync(text)) return undefined;
  return name && path !== undefined ? { name, path } : undefined;
}

async function copy(api: Api, from: string, to: string) {
  const [source, target] = [remote(from), remote(to)];
  const place = source ?? target;
  if (!place || (source && target)) {
    throw badInput(
      'exactly one of the two paths must be on a machine',
      'Write that one as NAME:PATH, such as dev:/root/file.',
    );
  }
  const machine = await reach(api, place.name);
  const signal = interruption();
  try {
    await during(`copying ${from}`, () =>
      source ? machine.download(place.path, to, { signal }) : machine.upload(from, place.path, { signal }),
    );
  } catch (error) {
    if (signal.aborted) return exitCodeFor(signal.reason as NodeJS.Signals);
    throw error;
  }
}

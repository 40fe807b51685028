import type { Command } from 'commander';
import { whileEnding } from '../../client/abandon.ts';
import type { Api } from '../../client/api.ts';
import { kindNamed } from '../../client/kinds.ts';
import { Objects } from '../../client/objects.ts';
import { TenderError } from '../../host/errors.ts';
import type { ComputeContract } from '../../kinds/compute-contract.ts';
import { formerNameOf, isAbandoned, latestExpiry } from '../../kinds/contract-phase.ts';
import type { Resource } from '../../kinds/kind.ts';
import { forceOption, warnOfAbandoned } from '../abandoned.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { badInput } from '../failure.ts';
import { filenameOption, manifestsOf } from '../manifests/option.ts';
import { note, print } from '../output.ts';
import { objectName } from '../parse.ts';
import { during } from '../progress.ts';
import { labelOf } from '../wait.ts';

type Target = [Objects, Resource];

export const remove = command('delete', 'Delete objects, and wait until they and their machines are gone', {
  'Release a machine and forget its contract': 'tender delete contract dev',
  'Delete what a manifest declares': 'tender delete -f infra.yaml',
})
  .argument('[kind]', 'such as contract or bidder; or KIND/NAME')
  .offer(offers.kinds, offers.labels)
  .argument('[name...]')
  .offer(offers.namesOfKind)
  .addOption(filenameOption())
  .offer('files')
  .addOption(forceOption())
  .action(action(deleteAll));

async function deleteAll(
  api: Api,
  kind: string | undefined,
  names: string[],
  { filename, force }: { filename?: string[]; force?: boolean },
  self: Command,
) {
  if ((kind === undefined) === (filename === undefined)) {
    throw badInput('give either a kind and a name, or -f', 'For example: tender delete contract dev');
  }
  // All are looked up first, so that one wrong name deletes nothing.
  const targets = kind === undefined ? await declared(api, self) : await named(api, kind, names);
  const deleteOne = async ([objects, object]: Target) => {
    await during(`deleting ${labelOf(object)}`, (progress) => objects.delete(object, progress.object));
    print(`deleted ${labelOf(object)}`);
  };
  const holders = targets.map(([, object]) => object);
  for (const each of holders) if (each.kind === 'ComputeContract') expectDeletable(each as ComputeContract);
  warnOfAbandoned(await whileEnding(api, holders, () => Promise.all(targets.map(deleteOne)), { force }));
}

/** Its deletion would wait, for hours perhaps, and no flag could shorten that. */
function expectDeletable(contract: ComputeContract): void {
  const expiresAt = latestExpiry(contract);
  if (!isAbandoned(contract) || !formerNameOf(contract) || Date.now() >= Date.parse(expiresAt)) return;
  throw new TenderError(
    'Conflict',
    `"${contract.metadata.name}" is the only record of a machine that may still run`,
    {
      next: `It can be deleted once the bidder has confirmed the release, or after ${expiresAt}.`,
    },
  );
}

async function named(api: Api, first: string, [second, ...more]: string[]): Promise<Target[]> {
  const { kind, name } = objectName(first, second);
  if (name === undefined) throw badInput('say which one to delete', `To see them: tender get ${kind}`);
  const objects = new Objects(api, await kindNamed(api, kind));
  return Promise.all(
    [name, ...more].map(async (each): Promise<Target> => [objects, await objects.get(each)]),
  );
}

/** An object that is not there is no error: an EphemeralInfra goes by itself. */
async function declared(api: Api, self: Command): Promise<Target[]> {
  const targets: Target[] = [];
  for (const { kind, key } of await manifestsOf(api, self, { namesOnly: true })) {
    const objects = new Objects(api, kind, key.namespace);
    const object = await objects.find(key.name);
    if (object) targets.push([objects, object]);
    else note(`There is no ${kind.kind} "${key.name}" in workspace "${key.namespace}".`);
  }
  return targets;
}

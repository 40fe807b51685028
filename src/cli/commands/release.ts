import type { Api } from '../../client/api.ts';
import { releaseContract } from '../../client/contracts.ts';
import { entryNamed, releaseEntry } from '../../client/entries.ts';
import { contractsOf } from '../../client/objects.ts';
import type { ComputeContract } from '../../kinds/compute-contract.ts';
import { forceOption, warnOfAbandoned } from '../abandoned.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { print } from '../output.ts';
import { during } from '../progress.ts';

export const release = command('release', 'Give machines back, and wait until they are gone', {
  'Release one': 'tender release dev',
  'Set an entry of an Infra to Released': 'tender release web/front',
  'Stop waiting for a bidder that is gone': 'tender release dev --force',
})
  .argument('<name...>', 'each a contract, or INFRA/ENTRY')
  .offer(offers.machines)
  .addOption(forceOption())
  .action(action(releaseNamed));

interface Options {
  force?: boolean;
}

async function releaseNamed(api: Api, names: string[], options: Options) {
  // All are looked up first, so that one wrong name releases nothing.
  const [contracts, entries] = await Promise.all([
    Promise.all(names.filter((name) => !name.includes('/')).map((name) => contractsOf(api).get(name))),
    Promise.all(names.filter((name) => name.includes('/')).map((name) => entryNamed(api, name))),
  ]);
  const releases = entries.map(async (ref) =>
    releaseOne(api, await releaseEntry(api, ref), `${ref.infra.metadata.name}/${ref.entry}`, options),
  );
  await allOf([releaseAll(api, contracts, options), ...releases]);
}

export function releaseAll(api: Api, contracts: ComputeContract[], options: Options = {}): Promise<void> {
  return allOf(contracts.map((contract) => releaseOne(api, contract, contract.metadata.name, options)));
}

async function releaseOne(api: Api, contract: ComputeContract | undefined, label: string, options: Options) {
  const left =
    contract &&
    (await during(`releasing ${label}`, (progress) =>
      releaseContract(api, contract, progress.object, options),
    ));
  print(`${left ? 'abandoned' : 'released'} ${label}`);
  if (left) warnOfAbandoned([left]);
}

/** One dark bidder must not cut short the wait for the others. */
async function allOf(releases: Promise<void>[]): Promise<void> {
  await Promise.allSettled(releases);
  await Promise.all(releases);
}

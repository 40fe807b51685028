import type { Api } from '../../client/api.ts';
import { releaseContract } from '../../client/contracts.ts';
import { entryNamed, releaseEntry } from '../../client/entries.ts';
import { contractsOf } from '../../client/objects.ts';
import type { ComputeContract } from '../../kinds/compute-contract.ts';
import { action, command } from '../command.ts';
import { print } from '../output.ts';
import { Progress } from '../progress.ts';

export const release = command('release', 'Give machines back, and wait until they are gone', {
  'Release one': 'tender release dev',
  'Set an entry of an Infra to Released': 'tender release web/front',
})
  .argument('<name...>', 'each a contract, or INFRA/ENTRY')
  .action(action(releaseNamed));

async function releaseNamed(api: Api, names: string[]) {
  // All are looked up first, so that one wrong name releases nothing.
  const [contracts, entries] = await Promise.all([
    Promise.all(names.filter((name) => !name.includes('/')).map((name) => contractsOf(api).get(name))),
    Promise.all(names.filter((name) => name.includes('/')).map((name) => entryNamed(api, name))),
  ]);
  const releases = entries.map(async ({ infra, entry }) => {
    const progress = new Progress();
    await releaseEntry(api, { infra, entry }, progress.object).finally(() => progress.settle());
    print(`released ${infra.metadata.name}/${entry}`);
  });
  await Promise.all([releaseAll(api, contracts), ...releases]);
}

export async function releaseAll(api: Api, contracts: ComputeContract[]): Promise<void> {
  const releases = contracts.map(async (contract) => {
    const progress = new Progress();
    await releaseContract(api, contract, progress.object).finally(() => progress.settle());
    print(`released ${contract.metadata.name}`);
  });
  await Promise.all(releases);
}

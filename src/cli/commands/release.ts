import type { Api } from '../../client/api.ts';
import { releaseContract } from '../../client/contracts.ts';
import { contractsOf } from '../../client/objects.ts';
import type { ComputeContract } from '../../kinds/compute-contract.ts';
import { action, command } from '../command.ts';
import { print } from '../output.ts';
import { Progress } from '../progress.ts';

export const release = command('release', 'Give machines back, and wait until they are gone', {
  'Release one': 'tender release dev',
})
  .argument('<name...>', 'the contracts')
  .action(
    action(async (api, names: string[]) =>
      releaseAll(api, await Promise.all(names.map((name) => contractsOf(api).get(name)))),
    ),
  );

export async function releaseAll(api: Api, contracts: ComputeContract[]): Promise<void> {
  const releases = contracts.map(async (contract) => {
    const progress = new Progress();
    await releaseContract(api, contract, progress.object).finally(() => progress.settle());
    print(`released ${contract.metadata.name}`);
  });
  await Promise.all(releases);
}

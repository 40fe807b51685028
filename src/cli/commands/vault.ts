import { DEFAULT_PLACE } from '../../kinds/vault-choice.ts';
import { vaultPolicy } from '../../vault/policy.ts';
import { command } from '../command.ts';
import { print } from '../output.ts';
import { vaultPath } from '../vault-options.ts';

const policy = command('policy', 'Print the least that Tender needs of OpenBao or Vault, as a policy', {
  'Install it': 'tender vault policy | bao policy write tender -',
})
  .option('--mount <path>', 'the KV version 2 engine', vaultPath, DEFAULT_PLACE.mount)
  .option('--prefix <path>', "the home's folder in it", vaultPath, DEFAULT_PLACE.prefix)
  .action((place: typeof DEFAULT_PLACE) => print(vaultPolicy(place).trimEnd()));

export const vault = command('vault', 'Prepare OpenBao or Vault for "tender up --vault"', {
  'See what Tender needs there': 'tender vault policy',
}).addCommand(policy);

import type { Api } from '../../client/api.ts';
import { contractNamed } from '../../client/entries.ts';
import { extendContract } from '../../client/extend.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { print } from '../output.ts';
import * as parse from '../parse.ts';
import { during } from '../progress.ts';

export const extend = command('extend', 'Have a machine last longer', {
  'Keep it until eight hours from now': 'tender extend dev --ttl 8h',
})
  .argument('<name>', 'a contract, or INFRA/ENTRY')
  .offer(offers.machines)
  .requiredOption('--ttl <time>', 'how long from now it is to last', parse.duration)
  .action(action(extendNamed));

async function extendNamed(api: Api, name: string, { ttl }: { ttl: number }) {
  const contract = await contractNamed(api, name);
  const { status } = await during('waiting for the bidder to sign the later expiry', () =>
    extendContract(api, contract, ttl),
  );
  print(`${name} now ends at ${status.expiresAt}`);
}

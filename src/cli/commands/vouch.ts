import type { Api } from '../../client/api.ts';
import { action, command } from '../command.ts';
import { print } from '../output.ts';
import * as parse from '../parse.ts';

export const vouch = command(
  'vouch',
  'Say in your repo that you trust someone. A deal needs this in both directions',
  {
    'Trust a bidder': 'tender vouch did:plc:abc123',
    'Have one of your bidders stop trusting a renter': 'tender vouch did:plc:abc123 --as local-1 --remove',
  },
)
  .argument('<did>', 'whom to trust', parse.did)
  .option('--remove', 'take the vouch back')
  .option('--as <bidder>', 'vouch as the Bidder of this name or DID, and not as the renter', nameOrDid)
  .action(action(write));

function nameOrDid(text: string): string {
  return text.startsWith('did:') ? parse.did(text) : parse.name(text);
}

async function write(api: Api, did: string, { remove, as }: { remove?: boolean; as?: string }) {
  const path = api.local('vouches', did) + (as ? `?as=${encodeURIComponent(as)}` : '');
  const { voucher } = await api.json<{ voucher: string }>(path, { method: remove ? 'DELETE' : 'PUT' });
  print(`${voucher} ${remove ? 'no longer vouches' : 'vouches'} for ${did}`);
}

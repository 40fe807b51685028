import type { Api } from '../../client/api.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { memberNamed } from '../invitations.ts';
import { note, print } from '../output.ts';
import * as parse from '../parse.ts';
import { during } from '../progress.ts';

export const vouch = command(
  'vouch',
  'Say in your repo that you trust someone. A deal needs this in both directions',
  {
    'Trust a bidder': 'tender vouch did:plc:abc123',
    'Trust someone by their handle': 'tender vouch alice.example.com',
    'Have one of your bidders stop trusting a renter': 'tender vouch did:plc:abc123 --as local-1 --remove',
  },
)
  .argument('<who>', 'whom to trust: a DID, a handle, or the name that you invited them by', parse.who)
  .option('--remove', 'take the vouch back')
  .option('--as <bidder>', 'vouch as the Bidder of this name or DID, and not as the renter', nameOrDid)
  .offer(offers.bidders)
  .action(action(write));

function nameOrDid(text: string): string {
  return text.startsWith('did:') ? parse.did(text) : parse.name(text);
}

async function write(api: Api, who: string, { remove, as }: { remove?: boolean; as?: string }) {
  const path =
    api.local('vouches', await memberNamed(api, who)) + (as ? `?as=${encodeURIComponent(as)}` : '');
  const { voucher, subject, warning } = await during('writing to the repo', () =>
    api.json<{ voucher: string; subject: string; warning?: string }>(path, {
      method: remove ? 'DELETE' : 'PUT',
    }),
  );
  print(`${voucher} ${remove ? 'no longer vouches' : 'vouches'} for ${subject}`);
  if (warning) note(`warning: ${warning}`);
}

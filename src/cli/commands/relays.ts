import { InvalidArgumentError } from 'commander';
import type { Api } from '../../client/api.ts';
import { action, command } from '../command.ts';
import { badInput } from '../failure.ts';
import { type Format, formatOption, note, print, printData } from '../output.ts';
import * as parse from '../parse.ts';
import { during } from '../progress.ts';

export const relays = command(
  'relays',
  'Show or set the relays that your repo lists. You, and those who trust you, look for bidders there too',
  {
    'List one': 'tender relays https://relay.example.com',
    'List none': 'tender relays --remove',
  },
)
  .argument('[url...]', 'the new list, of up to 16', parse.repeated(origin))
  .option('--remove', 'take the list back')
  .addOption(formatOption())
  .action(action(showOrSet));

function origin(text: string): string {
  const url = text.replace(/^ws(?=s?:)/, 'http');
  if (/^https?:\/\/[^/?#@]+\/?$/.test(url) && URL.canParse(url)) return url;
  throw new InvalidArgumentError('Give an http(s) URL with no path, such as https://relay.example.com.');
}

async function showOrSet(
  api: Api,
  urls: string[],
  { remove, output }: { remove?: boolean; output?: Format },
) {
  if (remove && urls.length > 0)
    throw badInput(
      '--remove takes back the whole list',
      'To drop one relay, give the others without --remove.',
    );
  const change = remove || urls.length > 0 ? { method: 'PUT', body: { items: urls } } : {};
  const { items } = await during('asking the PDS', () =>
    api.json<{ items: string[] }>(api.local('relays'), change),
  );
  if (output) return printData({ items }, output);
  return items.length > 0 ? print(...items) : note('Your repo lists no relay.');
}

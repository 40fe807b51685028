import type { Api } from '../../client/api.ts';
import { TenderError } from '../../host/errors.ts';
import { writeUnlessEdited } from '../../host/generated-file.ts';
import type { Profile } from '../../kinds/names.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { profiles } from '../market-options.ts';
import { print } from '../output.ts';

export const config = command('config', 'Print or write a config file, with every setting explained', {
  'See every setting': 'tender config',
  "Start a seller's config.yaml in the home": 'tender config --profile bidder --write',
})
  .option('--profile <profiles>', 'name these profiles in it, and keep to their settings', profiles)
  .offer(offers.profiles())
  .option('--write', "write the home's config.yaml, unless that has been edited")
  .action(action(show));

async function show({ home }: Api, { profile, write }: { profile?: Profile[]; write?: boolean }) {
  const text = (await import('../../kinds/config-file.ts')).configTemplate(profile);
  if (!write) return void process.stdout.write(text);
  home.prepare();
  const file = home.path('config.yaml');
  if (!writeUnlessEdited(file, text)) {
    throw new TenderError('AlreadyExists', `${file} has been edited, so it is left as it is`, {
      next: 'Leave out --write to see the new one, or move that file away.',
    });
  }
  print(`Wrote ${file}. Edit it, then run: tender up`);
}

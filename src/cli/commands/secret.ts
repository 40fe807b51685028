import type { Api } from '../../client/api.ts';
import type { SecretSummary } from '../../kinds/local-api.ts';
import {
  BUNDLE_KEY,
  bundleOf,
  MAX_BUNDLE_BYTES,
  parseBundle,
  type SecretFile,
} from '../../kinds/secret-bundle.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { badInput } from '../failure.ts';
import { readText } from '../input.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';
import { readSecretFiles } from '../secret-files.ts';

const set = command('set', 'Store files under a name, in place of those that it had', {
  'From files here': 'tender secret set shop /etc/shop/token=./token /etc/shop/key.pem=./key.pem',
  'One file from stdin': 'pass show shop | tender secret set shop /etc/shop/token=-',
  'From a JSON array of {path, value, mode}': 'tender secret set shop -f bundle.json',
})
  .argument('<name>', 'what a secretsRef gives as its path')
  .offer(offers.secrets)
  .argument('[path=file...]', 'a path in the guest, and the file to put there ("-" is stdin)')
  .option('-f, --file <bundle>', 'read a JSON bundle (default, with no pairs: stdin)')
  .offer('files')
  .option('--key <key>', 'what a secretsRef gives as its key', BUNDLE_KEY)
  .action(action(store));

const list = command('list', 'Show each secret and the paths of its files, never their values', {
  'List them': 'tender secret list',
})
  .addOption(formatOption())
  .action(action(show));

const remove = command('delete', 'Remove a secret. Guests keep the files that they have', {
  'Remove one': 'tender secret delete shop',
})
  .argument('<name>')
  .offer(offers.secrets)
  .action(action(erase));

export const secret = command(
  'secret',
  'Keep files in the vault, for contracts to name in their secretsRef',
  {
    'Store a token': 'tender secret set shop /etc/shop/token=./token',
    'See what is stored': 'tender secret list',
  },
);
for (const each of [set, list, remove]) secret.addCommand(each);

async function store(api: Api, name: string, pairs: string[], { file, key }: { file?: string; key: string }) {
  const body = filesFrom(pairs, file);
  await api.json(`${api.local('secrets')}?${new URLSearchParams({ name, key })}`, { method: 'PUT', body });
  print(`secret/${name} set`);
}

function filesFrom(pairs: string[], file?: string): SecretFile[] {
  const next = 'Give PATH=FILE pairs, or a JSON bundle with -f.';
  if (pairs.length > 0 && file !== undefined) throw badInput('both pairs and a bundle were given', next);
  if (pairs.length > 0) return bundleOf(Object.entries(readSecretFiles(pairs)));
  if (file === undefined && process.stdin.isTTY) throw badInput('no files were given', next);
  return parseBundle(readText(file ?? '-', MAX_BUNDLE_BYTES));
}

async function show(api: Api, { output }: { output?: Format }) {
  const { items } = await api.json<{ items: SecretSummary[] }>(api.local('secrets'));
  if (output) return printData({ items }, output);
  if (items.length === 0) return note(`No secrets in the workspace "${api.workspace}".`);
  print(
    ...columns([
      ['NAME', 'KEY', 'FILES'],
      ...items.map(({ name, key, files }) => [name, key, files.join(', ')]),
    ]),
  );
}

async function erase(api: Api, name: string) {
  await api.json(`${api.local('secrets')}?${new URLSearchParams({ name })}`, { method: 'DELETE' });
  print(`secret/${name} deleted`);
}

import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { Api } from '../../client/api.ts';
import { TenderError } from '../../host/errors.ts';
import type { ClaimedKey } from '../../kinds/console.ts';
import { action, command } from '../command.ts';
import { badInput } from '../failure.ts';
import { readText } from '../input.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';
import { during } from '../progress.ts';

const DEFAULT_FILES = ['id_ed25519.pub', 'id_ecdsa.pub', 'id_rsa.pub'];
const MAX_FILE_BYTES = 64 * 1024;

const add = command('add', 'Publish an ssh public key in your repo, so that it logs in at gateways as you', {
  'Your default key': 'tender keys add',
  'Another, under a name': 'tender keys add ~/.ssh/work.pub --name laptop',
  "The first of your agent's": 'ssh-add -L | head -1 | tender keys add -',
})
  .argument('[key]', `a .pub file, its text, or "-" for stdin (default: ~/.ssh/${DEFAULT_FILES.join(', ')})`)
  .offer('files')
  .option('--name <name>', "what to call it, in public (default: the key's comment)")
  // A pasted private key begins with dashes, and would be quoted back as an unknown option.
  .allowUnknownOption()
  .action(action(publish));

const list = command('list', 'Show the keys in your repo', { 'List them': 'tender keys list' })
  .addOption(formatOption())
  .action(action(show));

const remove = command('remove', 'Take a key out of your repo. It then logs in nowhere', {
  'By its name': 'tender keys remove laptop',
})
  .argument('<key>', 'its name or fingerprint')
  .action(action(withdraw));

export const keys = command('keys', 'Claim the ssh keys with which you log in at a gateway', {
  'Claim your default key': 'tender keys add',
  'See what is claimed': 'tender keys list',
});
for (const each of [add, list, remove]) keys.addCommand(each);

async function publish(api: Api, given: string | undefined, { name }: { name?: string }) {
  const key = await publicKeyIn(given ?? defaultFile());
  const added = await during('writing to the repo', () =>
    api.json<ClaimedKey & { did: string }>(api.local('keys'), {
      method: 'POST',
      body: { key, name },
    }),
  );
  print(`${added.did} claims ${describe(added)}`);
}

/** Checked here too, so that a private key never leaves this process. */
async function publicKeyIn(given: string): Promise<string> {
  const isText = /\n|PRIVATE KEY|^(ssh|ecdsa|sk)-\S+ /.test(given);
  if (!isText && /^-./.test(given))
    throw badInput(`unknown option '${given}'`, 'See: tender keys add --help');
  const text = isText ? given : readText(given, MAX_FILE_BYTES);
  const { readLoginKey } = await import('../../kinds/login-key.ts');
  try {
    readLoginKey(text);
  } catch (error) {
    throw error instanceof TenderError
      ? badInput(error.message, error.next ?? 'See: tender keys add --help')
      : error;
  }
  return text;
}

function defaultFile(): string {
  const found = DEFAULT_FILES.map((name) => join(homedir(), '.ssh', name)).find((path) => existsSync(path));
  if (found) return found;
  throw badInput(
    `~/.ssh has none of ${DEFAULT_FILES.join(', ')}`,
    'Name a .pub file, or make a key with: ssh-keygen -t ed25519',
  );
}

async function show(api: Api, { output }: { output?: Format }) {
  const { items } = await during('reading the repo', () =>
    api.json<{ items: ClaimedKey[] }>(api.local('keys')),
  );
  if (output) return printData({ items }, output);
  if (items.length === 0) return note('No keys. Add one with: tender keys add');
  const rows = items.map(({ name = '', type, fingerprint }) => [name, type, fingerprint]);
  print(...columns([['NAME', 'TYPE', 'FINGERPRINT'], ...rows]));
}

async function withdraw(api: Api, which: string) {
  const path = `${api.local('keys')}?${new URLSearchParams({ which })}`;
  const removed = await during('writing to the repo', () => api.json<ClaimedKey>(path, { method: 'DELETE' }));
  print(`removed ${describe(removed)}`);
}

const describe = ({ fingerprint, name }: ClaimedKey) => (name ? `${fingerprint} (${name})` : fingerprint);

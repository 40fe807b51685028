import type { Api } from '../../client/api.ts';
import type { Admission, MemberSummary } from '../../kinds/member.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';
import * as parse from '../parse.ts';
import { during } from '../progress.ts';

const list = command('list', 'Show who has signed in, and what each has', {
  'Show the members': 'tender members',
})
  .addOption(formatOption())
  .action(action(show));

const add = command('add', 'Admit someone, by vouching for them', {
  'Admit an atproto account': 'tender members add alice.example.com',
  "Make an account on this home's own PDS, and admit it": 'tender members add alice',
})
  .argument('<who>', 'a handle, a DID, or a name for a new account', parse.who)
  .action(action(admit));

const remove = command('remove', 'Shut someone out, release their machines and stop their clusters', {
  'Shut a member out': 'tender members remove alice.example.com',
  "Delete their clusters' data too": 'tender members remove alice.example.com --purge',
})
  .argument('<who>', 'a handle, a DID, or the name that they were added by', parse.who)
  .offer(offers.members)
  .option('--purge', 'also delete their clusters, and all else that is kept of them')
  .action(action(shutOut));

export const members = command('members', 'Say who may use your gateway', {
  'Admit someone': 'tender members add alice.example.com',
  'Show who has signed in': 'tender members',
})
  .addCommand(list, { isDefault: true })
  .addCommand(add)
  .addCommand(remove);

async function show(api: Api, { output }: { output?: Format }): Promise<void> {
  const { items } = await api.json<{ items: MemberSummary[] }>(api.local('members'));
  if (output) return printData({ items }, output);
  if (items.length === 0) return note('Nobody has signed in yet. To admit someone: tender members add WHO');
  const rows = items.map(({ did, handle, standing, machines, clusters, workspace, trouble }) => [
    handle ?? did,
    standing,
    String(machines),
    String(clusters),
    workspace,
    trouble ?? '',
  ]);
  print(...columns([['MEMBER', 'STANDING', 'MACHINES', 'CLUSTERS', 'WORKSPACE', 'TROUBLE'], ...rows]));
}

async function admit(api: Api, who: string): Promise<void> {
  const admission = await during(`admitting ${who}`, () =>
    api.json<Admission>(api.local('members'), { method: 'POST', body: { who } }),
  );
  const { did, handle = did, password, url } = admission;
  print(
    `${handle} may now sign in at ${url}`,
    ...(password ? [`Its password, which is shown only this once: ${password}`] : []),
  );
}

async function shutOut(api: Api, who: string, { purge }: { purge?: boolean }): Promise<void> {
  const path = api.local('members', who) + (purge ? '?purge=true' : '');
  const { did } = await during(`shutting ${who} out`, () =>
    api.json<{ did: string }>(path, { method: 'DELETE' }),
  );
  print(
    `${did} is shut out. Its machines are being released, and its clusters ${purge ? 'deleted' : 'stopped'}.`,
  );
}

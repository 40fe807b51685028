import { InvalidArgumentError } from 'commander';
import type { Api } from '../../client/api.ts';
import { daemonStatus } from '../../client/daemon.ts';
import { SECOND } from '../../host/clock.ts';
import { INVITATION_SECONDS, type Invitation, LABEL_PATTERN } from '../../kinds/invitation.ts';
import { LOCAL_API } from '../../kinds/local-api.ts';
import { formatDuration } from '../../kinds/quantity.ts';
import { arrange } from '../arrange.ts';
import { action, command } from '../command.ts';
import { badInput } from '../failure.ts';
import { expectInvitations, prepareVms } from '../invitations.ts';
import { address as parseAddress } from '../market-options.ts';
import { firewallLines, standingLines } from '../market-report.ts';
import { columns, type Format, formatOption, note, print, printData } from '../output.ts';
import * as parse from '../parse.ts';
import { during } from '../progress.ts';

const INVITATIONS = `${LOCAL_API}/invitations`;

const list = command('list', 'Show your invitations, and who has joined', {
  'List them': 'tender invite list',
})
  .addOption(formatOption())
  .action(action(show));

const revoke = command('revoke', 'Take back a code that has not been used', {
  'By the name that you gave': 'tender invite revoke ann',
})
  .argument('<which>', 'its id, or whom it is for')
  .action(action(takeBack));

const remove = command('remove', 'Remove someone who joined by invitation. It ends no machine', {
  'By the name that you gave': 'tender invite remove ann',
})
  .argument('<who>', "the member's DID, or the id or name of the invitation")
  .action(action(expel));

export const invite = command(
  'invite',
  'Make a single-use code with which a friend joins your market. If you have none, this opens one on your LAN',
  {
    'Sell this host to a friend': 'tender invite --for ann',
    'Open the market at the address of a VPN': 'tender invite --address 100.64.0.7',
    'See who has joined': 'tender invite list',
  },
)
  .option('--for <name>', 'whom it is for, as the list will show', label)
  .option('--expires <time>', 'how long the code can be used, up to 30d (default: 3d)', life)
  .option(
    '--address <host>',
    'where friends reach this host, if this opens the market (default: its LAN address)',
    parseAddress,
  )
  .addCommand(list)
  .addCommand(revoke)
  .addCommand(remove)
  .action(action(create));

function label(text: string): string {
  if (LABEL_PATTERN.test(text)) return text;
  throw new InvalidArgumentError('Give a name of up to 64 characters, with no space at either end.');
}

function life(text: string): number {
  const seconds = parse.duration(text);
  if (seconds <= INVITATION_SECONDS.longest) return seconds;
  throw new InvalidArgumentError('Give at most 30d.');
}

async function create(api: Api, options: { for?: string; expires?: number; address?: string }) {
  const { expires: seconds = INVITATION_SECONDS.usual, address } = options;
  const { market, profiles } = await expectInvitations(api);
  if (!market) await openMarket(api, address);
  else if (address && new URL(market.pdsUrl).hostname.replace(/[[\]]/g, '') !== address.toLowerCase())
    throw badInput(`the market is already open, at ${market.pdsUrl}`, 'Leave out --address.');
  const call = { method: 'POST', body: { label: options.for, seconds } };
  const { id, code } = await during('making the invitation', () =>
    api.json<Invitation & { code: string }>(INVITATIONS, call),
  );
  note(
    `Send this to ${options.for ?? 'one friend'}, privately. It works once, within ${formatDuration(seconds * SECOND)}, and the two of you will trust each other:`,
  );
  print(`tender join ${code}`);
  note(`To take it back: tender invite revoke ${id}`);
  if (market && !profiles?.includes('bidder'))
    note(
      'This home sells nothing. For a friend who is to sell, add --profile bidder. One who is to rent needs a code from a seller.',
    );
}

async function openMarket(api: Api, address?: string) {
  const daemon = await arrange(api, { profile: ['network', 'bidder'], address });
  note(
    'This home now runs a private market, and sells this host to those whom you invite.',
    ...standingLines(daemon),
    ...firewallLines(daemon),
    'To change what is sold: tender up --help. To close the market: tender up --profile local',
  );
  await prepareVms(api);
  note('');
}

async function show(api: Api, { output }: { output?: Format }) {
  const { items } = await during('reading the invitations', () =>
    api.json<{ items: Invitation[] }>(INVITATIONS),
  );
  if (output) return printData({ items }, output);
  if (items.length === 0) return note('No invitations. Make one with: tender invite');
  const names = new Map(items.map((each) => [each.member, each.label]));
  names.set((await daemonStatus(api))?.market?.did, 'you');
  const rows = items.map((each) => [
    each.id,
    each.label ?? '-',
    each.state,
    each.state === 'Open' ? formatDuration(Date.parse(each.expiresAt) - Date.now()) : '-',
    each.member ?? '-',
    names.get(each.inviter) ?? each.inviter,
  ]);
  print(...columns([['ID', 'FOR', 'STATE', 'EXPIRES IN', 'MEMBER', 'INVITED BY'], ...rows]));
}

async function takeBack(api: Api, which: string) {
  const { id } = await during('revoking the invitation', () =>
    api.json<Invitation>(`${INVITATIONS}/revoke`, { method: 'POST', body: { which } }),
  );
  print(`The invitation ${id} is revoked.`);
}

async function expel(api: Api, which: string) {
  const { member } = await during(`removing ${which}`, () =>
    api.json<Invitation>(`${INVITATIONS}/remove`, { method: 'POST', body: { which } }),
  );
  print(`${member} is removed: it can end its contracts, and begin no more.`);
  note('Its machines run on until they are released or expire. To see those here: tender guests');
}

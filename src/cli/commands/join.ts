import { Option } from 'commander';
import type { Api } from '../../client/api.ts';
import { daemonStatus } from '../../client/daemon.ts';
import type { Joined } from '../../kinds/invitation.ts';
import { LOCAL_API } from '../../kinds/local-api.ts';
import type { MarketSettings } from '../../kinds/settings.ts';
import { prepare } from '../arrange.ts';
import { action, command } from '../command.ts';
import { badInput } from '../failure.ts';
import { readText } from '../input.ts';
import { expectInvitations, prepareVms } from '../invitations.ts';
import { withSaleOptions } from '../market-options.ts';
import { standingLines, warningLines } from '../market-report.ts';
import { note, print } from '../output.ts';
import { during } from '../progress.ts';
import { warnOfPublicRepo } from '../public-repo.ts';
import { storedStanding } from '../stored-standing.ts';

const MAX_PASTED_BYTES = 64 * 1024;

export const join = command('join', "Join a friend's market with the code that they sent you", {
  'Join, to rent': 'tender join tender1abc...',
  'Join, and sell part of this host': 'tender join tender1abc... --profile bidder --cpus 4 --mem 8G',
  'Keep the code out of the history': 'tender join < code.txt',
})
  .argument('[code...]', 'what "tender invite" printed (default, or "-": stdin)')
  .addOption(
    new Option('--profile <profile>', 'a bidder sells as well as rents (default: requester)').choices([
      'requester',
      'bidder',
    ]),
  )
  .action(action(enter));
withSaleOptions(join);

type Flags = Omit<MarketSettings, 'profile'> & { profile?: 'requester' | 'bidder' };

async function enter(api: Api, words: string[], { profile, ...flags }: Flags) {
  const { readCode, writeCode } = await import('../../kinds/invitation-code.ts');
  const code = readCode(pasted(words));
  const configured = (await import('../../kinds/config-file.ts')).readConfigured(api.home);
  const settings = { ...flags, configured, profile: profile && [profile] };

  const before = await expectInvitations(api);
  if (profile === 'bidder') await prepare(api, settings);
  const accounts = [before.market?.did, ...storedStanding(api.home).accounts];
  const body = { code: writeCode(code), settings };
  const { did, inviter } = await during('joining the market', ({ step }) => {
    step(`Joining the market at ${code.url}`);
    return api.json<Joined>(`${LOCAL_API}/join`, { method: 'POST', body });
  });
  if (!accounts.includes(did)) warnOfPublicRepo();

  const daemon = (await daemonStatus(api)) ?? before;
  const sells = daemon.profiles?.includes('bidder');
  if (sells) await prepareVms(api);
  note(...warningLines(daemon));
  print(
    `You have joined, invited by ${inviter}.`,
    ...standingLines(daemon),
    sells ? 'To let a friend rent this host: tender invite' : 'To rent a machine: tender run',
  );
}

/** A code that was broken over lines arrives as several words. */
function pasted(words: string[]): string {
  const text = words.join(' ');
  if (text === '' && process.stdin.isTTY)
    throw badInput('no code was given', 'Ask a friend to run "tender invite", and paste what it prints.');
  return text === '' || text === '-' ? readText('-', MAX_PASTED_BYTES) : text;
}

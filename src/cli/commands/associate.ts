import type { Api } from '../../client/api.ts';
import type { Association } from '../../kinds/survey.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { note, print } from '../output.ts';
import * as parse from '../parse.ts';
import { during } from '../progress.ts';

interface Options {
  expires?: number;
  remove?: boolean;
  token?: string;
}

export const associate = command(
  'associate',
  'Have one account act for another, so that a vouch for the operator covers its agents. Both must run it',
  {
    'Make your bidder an agent of yours': 'tender associate local-1 me',
    "As a team, take on a member's account for a month": 'tender associate box.example.com me --expires 30d',
    'As that member, name the team': 'tender associate me team.example.com',
  },
)
  .argument('<agent>', 'a DID, a handle, the name of one of your Bidders, or "me"', parse.who)
  .offer(offers.bidders)
  .argument('<operator>', 'whom it acts for, named in the same way', parse.who)
  .option('--expires <time>', "end the operator's grant after this long (default: never)", parse.duration)
  .option('--remove', 'take it back. Either side can end it alone')
  .option('--token <code>', "the code that the agent's PDS has emailed, if it asks for one")
  .action(action(write));

async function write(api: Api, agent: string, operator: string, { expires, remove, token }: Options) {
  const body = { agent, operator, expiresInSeconds: expires, remove, token };
  const done = await during('writing to the repo', () =>
    api.json<Association>(api.local('associations'), { method: 'POST', body }),
  );
  const pair = `${done.agent} ${done.operator}`;
  if (remove) return print(`${done.operator} no longer operates ${done.agent}`);
  if (done.holds)
    return print(
      `${done.operator} operates ${done.agent}${done.expiresAt ? ` until ${done.expiresAt}` : ''}`,
    );
  const [ours, theirs] = done.wrote.includes('agent') ? ['agent', 'operator'] : ['operator', 'agent'];
  print(`The ${ours}'s half is written. It counts once the ${theirs} has run: tender associate ${pair}`);
  if (done.warning) note(`warning: ${done.warning}`);
}

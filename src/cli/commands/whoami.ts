import type { Api } from '../../client/api.ts';
import { LOCAL_API } from '../../kinds/local-api.ts';
import type { Whoami } from '../../kinds/login.ts';
import { action, command } from '../command.ts';
import { FAILED } from '../failure.ts';
import { columns, type Format, formatOption, print, printData } from '../output.ts';
import { during } from '../progress.ts';

export const whoami = command(
  'whoami',
  'Show the account that this home acts as, and whether its sign-in works',
  {
    'Show it': 'tender whoami',
    'Get the DID, for a friend to vouch for': 'tender whoami -o json | jq -r .did',
  },
)
  .addOption(formatOption())
  .action(action(show));

const METHODS = {
  oauth: 'by OAuth',
  'app-password': 'by app password',
  generated: 'by a password that Tender made',
  none: 'no',
};

async function show(api: Api, { output }: { output?: Format }) {
  const me = await during('checking the sign-in', () => api.json<Whoami>(`${LOCAL_API}/account`));
  if (output) await printData(me, output);
  else {
    const rows = [
      ['DID', me.did],
      ['Handle', me.handle ?? 'none that is verified'],
      ['PDS', me.market === 'local' ? `${me.pds} (the local market)` : me.pds],
      ['Signed in', METHODS[me.method]],
      ['Works', me.works ? 'yes' : `no: ${me.message}`],
    ];
    print(...columns(me.next ? [...rows, ['', me.next]] : rows));
  }
  return me.works ? 0 : FAILED;
}

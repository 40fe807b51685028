import type { Api } from '../../client/api.ts';
import { attach } from '../attach.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { OWN_FAILURE } from '../failure.ts';
import * as parse from '../parse.ts';
import { reach } from '../reach.ts';

export const ssh = command('ssh', 'Run a command or a shell in a held machine', {
  'Get a shell': 'tender ssh dev',
  'Run one command': 'tender ssh dev -- cat /etc/hostname',
})
  .argument('<name>', 'a contract, or INFRA/ENTRY')
  .offer(offers.machines)
  .argument('[command...]', 'what to run, after "--" (default: a shell)')
  .option(
    '-e, --env <name=value>',
    'set a variable for the command; repeatable',
    parse.repeated(parse.variable),
  )
  .option('-t, --tty', 'run on a terminal (default: when this is one)')
  .option('--no-tty', 'run without a terminal')
  .action(action(logIn, OWN_FAILURE));

async function logIn(
  api: Api,
  name: string,
  argv: string[],
  { env = [], tty }: { env?: [string, string][]; tty?: boolean },
) {
  parse.checkUnmixed(argv);
  const machine = await reach(api, name);
  return attach(machine, argv, { env: Object.fromEntries(env), tty });
}

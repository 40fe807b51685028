import { Command } from 'commander';
import { packageVersion } from '../host/package.ts';
import { printable } from '../host/printable.ts';
import { nearest } from '../manifests/suggest.ts';
import { OFFERS } from './command.ts';
import { apply } from './commands/apply.ts';
import { associate } from './commands/associate.ts';
import { backup } from './commands/backup.ts';
import { bidders } from './commands/bidders.ts';
import { cluster } from './commands/cluster.ts';
import { answer, completion } from './commands/completion.ts';
import { config } from './commands/config.ts';
import { cp } from './commands/cp.ts';
import { remove } from './commands/delete.ts';
import { doctor } from './commands/doctor.ts';
import { down } from './commands/down.ts';
import { drain, resume } from './commands/drain.ts';
import { evict } from './commands/evict.ts';
import { expose } from './commands/expose.ts';
import { extend } from './commands/extend.ts';
import { get } from './commands/get.ts';
import { guests } from './commands/guests.ts';
import { image } from './commands/image.ts';
import { invite } from './commands/invite.ts';
import { join } from './commands/join.ts';
import { keys } from './commands/keys.ts';
import { kubeconfig } from './commands/kubeconfig.ts';
import { kubectl } from './commands/kubectl.ts';
import { login } from './commands/login.ts';
import { logout } from './commands/logout.ts';
import { logs } from './commands/logs.ts';
import { manifests } from './commands/manifests.ts';
import { members } from './commands/members.ts';
import { proxy } from './commands/proxy.ts';
import { prune } from './commands/prune.ts';
import { relays } from './commands/relays.ts';
import { release } from './commands/release.ts';
import { restore } from './commands/restore.ts';
import { run } from './commands/run.ts';
import { sandbox } from './commands/sandbox.ts';
import { secret } from './commands/secret.ts';
import { service } from './commands/service.ts';
import { sshConfig } from './commands/ssh-config.ts';
import { ssh } from './commands/ssh.ts';
import { status } from './commands/status.ts';
import { ui } from './commands/ui.ts';
import { up } from './commands/up.ts';
import { usage } from './commands/usage.ts';
import { vault } from './commands/vault.ts';
import { verify } from './commands/verify.ts';
import { vouch } from './commands/vouch.ts';
import { whoami } from './commands/whoami.ts';
import { why } from './commands/why.ts';
import { workspaces } from './completion/offers.ts';

const GROUPS = {
  'Rent:': [run, sandbox, ssh, cp, proxy, expose, sshConfig, extend, release],
  'Sell:': [guests, evict, drain, resume],
  'Sign in:': [login, logout, whoami, keys],
  'Look and change:': [
    ui,
    apply,
    get,
    remove,
    kubeconfig,
    why,
    verify,
    usage,
    secret,
    bidders,
    vouch,
    associate,
    relays,
  ],
  'Share with friends:': [invite, join, members],
  'Run Kubernetes:': [cluster, kubectl],
  'Look after Tender:': [
    up,
    down,
    status,
    logs,
    doctor,
    config,
    service,
    vault,
    manifests,
    image,
    prune,
    backup,
    restore,
    completion,
  ],
};

/** The whole tree of commands. Help, completion and the reference page are all read from it. */
export const program = new Command('tender')
  .description('Rent machines from an open compute market on atproto.')
  .version(packageVersion())
  .option('-n, --namespace <workspace>', 'the workspace to act in (default: "default")')
  .addHelpText('after', '\nStart with: tender run -- uname -a\nEach command has --help, with examples.')
  .configureHelp({ showGlobalOptions: true })
  .configureOutput({
    outputError: (text, write) =>
      write(
        text
          .replace(/^error:/, 'tender:')
          .split('\n')
          .map(printable)
          .join('\n'),
      ),
  })
  .exitOverride();

for (const [heading, commands] of Object.entries(GROUPS)) {
  for (const command of commands) program.addCommand(adopt(command, 'tender').helpGroup(heading));
}

program.addCommand(adopt(answer, 'tender'), { hidden: true }).hook('preSubcommand', checkSubcommand);
for (const option of program.options) if (option.name() === 'namespace') OFFERS.set(option, [workspaces]);

/** Where a command also works with no subcommand, commander would call a mistyped one an extra argument. */
function checkSubcommand({ args: [, word] }: Command, command: Command): void {
  const names = command.commands.map((child) => child.name());
  if (!word || names.length === 0 || word.startsWith('-') || [...names, 'help'].includes(word)) return;
  const meant = nearest(word, names);
  command.error(`error: unknown command '${word}'${meant ? `\n(Did you mean ${meant}?)` : ''}`);
}

function adopt(command: Command, parent: string): Command {
  const line = `${parent} ${command.name()}`;
  for (const child of command.commands) adopt(child, line);
  return command.copyInheritedSettings(program).showHelpAfterError(`  See: ${line} --help`);
}

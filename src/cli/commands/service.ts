import { homedir, userInfo } from 'node:os';
import { join } from 'node:path';
import type { Api } from '../../client/api.ts';
import { codeOf, TenderError } from '../../host/errors.ts';
import { writeUnlessEdited } from '../../host/generated-file.ts';
import { shortHash } from '../../host/hash.ts';
import { Home } from '../../host/home.ts';
import { packageFile } from '../../host/package.ts';
import { unitText } from '../../host/systemd.ts';
import type { Profile } from '../../kinds/names.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { profiles } from '../market-options.ts';
import { print } from '../output.ts';

/** Where programs, images and authorities are found. Settings belong in config.yaml. */
const INHERITED = ['PATH', 'TENDER_CACHE', 'XDG_CACHE_HOME', 'NODE_EXTRA_CA_CERTS'];

export const service = command('service', 'Print or install a systemd unit that keeps this home up', {
  'Keep this home up, with the profile that it has': 'tender service --install',
  'Make a unit of the system, which runs as you':
    'tender service --system | sudo tee /etc/systemd/system/tender.service',
})
  .option('--profile <profiles>', 'the profile to start with (default: whichever the home has)', profiles)
  .offer(offers.profiles())
  .option('--system', 'a unit of the system, which needs no login, rather than of your user')
  .option('--install', 'write it where systemd looks, unless the one there has been edited')
  .action(action(show));

interface Options {
  profile?: Profile[];
  system?: boolean;
  install?: boolean;
}

async function show({ home }: Api, { profile, system, install }: Options) {
  const inherited = INHERITED.flatMap((name) =>
    process.env[name] ? [[name, process.env[name]] as const] : [],
  );
  const text = unitText({
    tender: [process.execPath, packageFile('dist/tender.cjs')],
    flags: profile ? ['--profile', profile.join(',')] : [],
    env: { TENDER_HOME: home.dir, ...Object.fromEntries(inherited) },
    user: system ? userInfo().username : undefined,
  });
  if (!install) return void process.stdout.write(text);
  if (process.platform !== 'linux') throw new TenderError('HostUnfit', 'only Linux has systemd');

  const name = home.dir === new Home('').dir ? 'tender' : `tender-${shortHash(home.dir, 8)}`;
  const own = join(process.env.XDG_CONFIG_HOME || join(homedir(), '.config'), 'systemd/user');
  const file = join(system ? '/etc/systemd/system' : own, `${name}.service`);
  write(file, text, system);
  const systemctl = system ? 'systemctl' : 'systemctl --user';
  print(
    `Wrote ${file}. To start it, now and at every boot:`,
    `  ${systemctl} daemon-reload && ${systemctl} enable --now ${name}`,
    ...(system ? [] : ['  loginctl enable-linger']),
  );
}

function write(file: string, text: string, system?: boolean): void {
  try {
    if (writeUnlessEdited(file, text)) return;
  } catch (error) {
    if (!system || codeOf(error) !== 'EACCES') throw error;
    throw new TenderError('Forbidden', `only root can write ${file}`, {
      next: `To have it run as you: tender service --system | sudo tee ${file}`,
    });
  }
  throw new TenderError('AlreadyExists', `${file} has been edited, so it is left as it is`, {
    next: 'Leave out --install to see the new one, or move that file away.',
  });
}

import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Api } from '../../client/api.ts';
import { liveContracts } from '../../client/objects.ts';
import { fetchSshKey } from '../../client/ssh.ts';
import { writeDurably } from '../../host/files.ts';
import { packageFile } from '../../host/package.ts';
import { shellWords } from '../../host/shell.ts';
import type { ComputeContract } from '../../kinds/compute-contract.ts';
import { action, command } from '../command.ts';
import * as offers from '../completion/offers.ts';
import { note, print } from '../output.ts';
import { reach } from '../reach.ts';

export const sshConfig = command(
  'ssh-config',
  'Print the configuration with which ssh, scp and rsync reach held machines',
  {
    'Use the system ssh': 'tender ssh-config > tender.ssh && ssh -F tender.ssh dev',
    'Use rsync': "rsync -a -e 'ssh -F tender.ssh' src/ dev:src/",
  },
)
  .argument('[name]', 'one contract, or INFRA/ENTRY (default: all that are held)')
  .offer(offers.machines)
  .action(action(printConfig));

async function printConfig(api: Api, name: string | undefined) {
  const all = (await liveContracts(api, api.workspace)).filter(
    ({ spec, status }) => status.phase === 'Held' && spec.computeKind === 'vm',
  );
  const shown = name === undefined ? all : [(await reach(api, name)).contract];
  if (shown.length === 0) return note('No machine is held. Get one with: tender run --hold --name dev');

  // ssh reads keys only from files. These are inside the home, which is private.
  const dir = join(api.home.path('ssh'), api.workspace);
  const files = { key: join(dir, 'key'), knownHosts: join(dir, 'known_hosts') };
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  writeDurably(files.key, await fetchSshKey(api));
  writeDurably(files.knownHosts, [...new Set([...all, ...shown].flatMap(knownHostsOf))].join(''));

  const tender = ['env', `TENDER_HOME=${api.home.dir}`, process.execPath, packageFile('dist/tender.cjs')];
  for (const { metadata } of shown) {
    print(
      `Host ${metadata.name}${name?.includes('/') ? ` ${name}` : ''}`,
      '  User root',
      `  ProxyCommand ${literal(shellWords(...tender, 'proxy', '-n', api.workspace, metadata.name, '22'))}`,
      `  IdentityFile ${literal(JSON.stringify(files.key))}`,
      '  IdentitiesOnly yes',
      `  UserKnownHostsFile ${literal(JSON.stringify(files.knownHosts))}`,
      `  HostKeyAlias ${metadata.name}`,
      '  StrictHostKeyChecking yes',
      '  UpdateHostKeys no',
      '',
    );
  }
}

function knownHostsOf({ metadata, status }: ComputeContract): string[] {
  return (
    status.contract?.hostKeys?.keys.map(({ type, publicKey }) => `${metadata.name} ${type} ${publicKey}\n`) ??
    []
  );
}

/** ssh expands tokens that begin with a percent sign. */
function literal(text: string): string {
  return text.replaceAll('%', '%%');
}

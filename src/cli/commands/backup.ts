import { createWriteStream, existsSync, openSync, renameSync, rmSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Api } from '../../client/api.ts';
import { codeOf, messageOf } from '../../host/errors.ts';
import { syncFolder } from '../../host/files.ts';
import { interruptible, limitsOf, summaryOf } from '../backups.ts';
import { action, command } from '../command.ts';
import { badInput } from '../failure.ts';
import { note, print } from '../output.ts';

export const backup = command(
  'backup',
  'Write the state of this home to one file, while the daemon runs or not',
  {
    'Make a file with the time in its name': 'tender backup /mnt/backups',
    'Encrypt it on the way out': 'tender backup - | age -r age1... > home.tar.gz.age',
  },
)
  .argument('[file]', 'a file, a folder to make one in, or - for stdout', '.')
  .option('--force', 'replace the file if it is there')
  .option('--no-cluster-data', "leave out the clusters' etcd")
  .action(action(save));

async function save({ home }: Api, given: string, { force = false, clusterData = true }) {
  const { backUp } = await import('../../backup/backup.ts');
  if (given === '-') {
    if (process.stdout.isTTY) throw badInput('a backup is not for a terminal', 'Name a file, or pipe it.');
    // A reader that goes away has no backup, and that must not pass for success.
    process.stdout.on('error', () => {});
    const manifest = await interruptible((signal) =>
      backUp(home, () => process.stdout, { clusterData, signal }),
    );
    return note(...limitsOf(manifest));
  }
  const file = targetOf(given, force);
  const draft = `${file}.${process.pid}.new`;
  const fd = create(draft, file);
  try {
    const open = () => createWriteStream(draft, { fd, flush: true });
    const manifest = await interruptible((signal) => backUp(home, open, { clusterData, signal }));
    renameSync(draft, file);
    syncFolder(dirname(file));
    print(`${file} holds ${summaryOf(manifest)}.`);
    note(...limitsOf(manifest), "It is not encrypted, and whoever has it has this home's keys.");
  } finally {
    rmSync(draft, { force: true });
  }
}

function targetOf(given: string, force: boolean): string {
  const time = new Date().toISOString().replace(/[-:]|\.\d+/g, '');
  const isFolder = given.endsWith('/') || (existsSync(given) && statSync(given).isDirectory());
  const file = isFolder ? join(given, `tender-${time}.tar.gz`) : given;
  if (!existsSync(file)) return file;
  if (!statSync(file).isFile())
    throw badInput(`${file} is not a plain file`, 'To write to a pipe or a device: tender backup - > FILE');
  if (!force) throw badInput(`${file} is there already`, 'Name another file, or add --force.');
  return file;
}

function create(draft: string, file: string): number {
  try {
    return openSync(draft, 'wx', 0o600);
  } catch (error) {
    const cause =
      codeOf(error) === 'ENOENT' ? 'there is no such folder' : (codeOf(error) ?? messageOf(error));
    throw badInput(`cannot write ${file}: ${cause}`, 'Name a file in a folder that you can write to.');
  }
}

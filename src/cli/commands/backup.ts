import type { Api } from '../../client/api.ts';
import { limitsOf, saveBackup, summaryOf } from '../backups.ts';
import { action, command } from '../command.ts';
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
  const { file, manifest } = await saveBackup(given, { stem: 'tender', force }, (open, signal) =>
    backUp(home, open, { clusterData, signal }),
  );
  if (file) print(`${file} holds ${summaryOf(manifest)}.`);
  note(
    ...limitsOf(manifest),
    ...(file ? ["It is not encrypted, and whoever has it has this home's keys."] : []),
  );
}

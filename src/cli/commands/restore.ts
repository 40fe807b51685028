import type { Api } from '../../client/api.ts';
import { interruptible, limitsOf, openBackup, summaryOf } from '../backups.ts';
import { action, command } from '../command.ts';
import { note, print } from '../output.ts';

export const restore = command('restore', 'Make a home from a backup', {
  'On a new host': 'tender restore home.tar.gz && tender up',
  'Go back to a backup, and keep the guests that it knows':
    'tender down --keep && tender restore --replace home.tar.gz',
  'Only check a backup': 'tender restore --dry-run home.tar.gz',
})
  .argument('<file>', 'what "tender backup" wrote, or - for stdin')
  .option('--replace', 'move aside the state that the home has')
  .option('--dry-run', 'check the backup, and touch no home')
  .action(action(load));

async function load({ home }: Api, file: string, { replace = false, dryRun = false }) {
  const input = openBackup(file, 'backup');
  const backups = await import('../../backup/restore.ts');
  if (dryRun) {
    const manifest = await interruptible('checking the backup', (signal) =>
      backups.checkBackup(input, signal),
    );
    print(`The backup is whole. It holds ${summaryOf(manifest)}.`);
    return note(...limitsOf(manifest));
  }
  const { manifest, replaced } = await interruptible('restoring the backup', (signal) =>
    backups.restore(home, input, { replace, signal }),
  );
  print(`${home.dir} now holds ${summaryOf(manifest)}.`);
  if (replaced) print(`The state that it had is in ${replaced}.`);
  note(
    ...limitsOf(manifest),
    'Start it with "tender up", once the home that it came from has stopped for good.',
    'It will then end every machine that was rented or sold after the backup.',
  );
}

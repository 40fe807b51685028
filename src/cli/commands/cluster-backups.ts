import { rmSync } from 'node:fs';
import { basename } from 'node:path';
import type { Api } from '../../client/api.ts';
import { clustersOf, createCluster } from '../../client/clusters.ts';
import { TenderError } from '../../host/errors.ts';
import type { Cluster } from '../../kinds/cluster.ts';
import { RESTORE_ANNOTATION } from '../../kinds/names.ts';
import { commandIn } from '../advice.ts';
import { interruptible, openBackup, saveBackup } from '../backups.ts';
import { note, print } from '../output.ts';
import { during } from '../progress.ts';

export async function backUp(api: Api, name: string, given: string, { force = false }): Promise<void> {
  const cluster = await clustersOf(api).get(name);
  const { backUpCluster } = await import('../../backup/cluster.ts');
  const { file, manifest } = await saveBackup(given, { stem: name, force }, (open, signal) =>
    backUpCluster(api.home, cluster, open, signal),
  );
  if (file) print(`${file} holds cluster/${name} as of ${manifest.takenAt}.`);
  note("It is not encrypted, and whoever has it can read the cluster's Secrets.");
}

/** Nothing exists until the Cluster does, and from then on the daemon finishes the work. */
export async function restore(api: Api, file: string, chosenName: string | undefined): Promise<Cluster> {
  const input = openBackup(file, 'cluster backup');
  const { unpackCluster } = await import('../../backup/cluster.ts');
  const { dir, cluster, images, takenAt } = await interruptible('unpacking the backup', (signal) =>
    unpackCluster(api.home, input, signal),
  );
  const name = chosenName ?? cluster.metadata.name;
  try {
    if (await clustersOf(api).find(name)) {
      throw new TenderError('AlreadyExists', `there is already a cluster "${name}"`, {
        next: `Give the restored one another --name, or first remove this: ${commandIn(api.workspace, `cluster delete ${name}`)}`,
      });
    }
    const options = { ...cluster.spec, running: true, preload: images };
    return await during('copying its images', ({ step }) => {
      step(`Restoring the state of ${takenAt}`);
      return createCluster(api, name, options, { [RESTORE_ANNOTATION]: basename(dir) });
    });
  } catch (error) {
    rmSync(dir, { recursive: true, force: true });
    throw error;
  }
}

import { copyFileSync, existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import { saveSnapshot, SNAPSHOT } from '../clusters/plane/snapshot.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import { writeArchive } from './archive.ts';
import { DATA, filesIn, STATE } from './contents.ts';
import { copyState } from './cut.ts';
import { linkOrCopy, newDraft } from './drafts.ts';
import type { Manifest } from './manifest.ts';

export interface BackupOptions {
  /** Whether to take a snapshot of each cluster's etcd. */
  clusterData: boolean;
  signal: AbortSignal;
}

/** Writes a backup of a home, whether or not its daemon runs, to the stream that `open` gives once all is copied. */
export async function backUp(
  home: Home,
  open: () => Writable,
  { clusterData, signal }: BackupOptions,
): Promise<Manifest> {
  if (existsSync(home.dir)) home.prepare();
  if (!home.hasStore) {
    throw new TenderError('NoHome', `there is nothing to back up in ${home.dir}`, {
      next: 'Set TENDER_HOME to the home that you mean.',
    });
  }
  const draft = newDraft(home);
  try {
    await copyState(home.dir, draft, signal);
    const takenAt = Date.now();
    mkdirSync(join(draft, 'images'));
    for (const path of filesIn(home.dir, ['images'])) linkOrCopy(home.dir, draft, path);
    if (clusterData) await copyClusters(home, draft, signal);
    return await writeArchive(draft, filesIn(draft, [...STATE, ...DATA]), takenAt, open(), signal);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

async function copyClusters(home: Home, draft: string, signal: AbortSignal): Promise<void> {
  const clusters = home.path('clusters');
  for (const uid of existsSync(clusters) ? readdirSync(clusters) : []) {
    const [from, to] = [join(clusters, uid), join(draft, 'clusters', uid)];
    if (!existsSync(join(from, 'ports.json'))) continue;
    mkdirSync(to, { recursive: true, mode: 0o700 });
    try {
      copyFileSync(join(from, 'ports.json'), join(to, 'ports.json'));
      await saveSnapshot(from, join(to, SNAPSHOT), signal);
    } catch (error) {
      signal.throwIfAborted();
      throw new TenderError(
        'NoSnapshot',
        `cannot copy the data of the cluster in ${from}: ${messageOf(error)}`,
        {
          next: 'Try again once "tender cluster list" shows it ready or stopped, or leave all such data out with --no-cluster-data.',
        },
      );
    }
  }
}

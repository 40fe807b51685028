import {
  copyFileSync,
  existsSync,
  linkSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  statSync,
} from 'node:fs';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import { saveSnapshot, SNAPSHOT } from '../clusters/plane/snapshot.ts';
import { HOUR, timestamp } from '../host/clock.ts';
import { codeOf, messageOf, TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import { packageVersion } from '../host/package.ts';
import { writeArchive } from './archive.ts';
import { filesIn } from './contents.ts';
import { copyState } from './cut.ts';
import { FORMAT, type Manifest } from './manifest.ts';

const DRAFT = '.backup-';
const ABANDONED_AFTER = 24 * HOUR;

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
  removeAbandonedDrafts(home.dir);
  // In the home, since the copies are as secret as it is.
  const draft = mkdtempSync(join(home.dir, DRAFT));
  try {
    await copyState(home.dir, draft, signal);
    const takenAt = timestamp(Date.now());
    linkImages(home, draft);
    if (clusterData) await copyClusters(home, draft, signal);
    return await writeArchive(draft, { version: FORMAT, tender: packageVersion(), takenAt }, open(), signal);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** An image never changes, but goes with the last cluster that names it. */
function linkImages(home: Home, draft: string): void {
  mkdirSync(join(draft, 'images'));
  for (const path of filesIn(home.dir, ['images'])) {
    const [from, to] = [join(home.dir, path), join(draft, path)];
    try {
      linkSync(from, to);
    } catch (error) {
      if (codeOf(error) !== 'ENOENT') copyFileSync(from, to);
    }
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

/** A backup that was killed leaves its draft. Age tells, where a pid could be another container's. */
function removeAbandonedDrafts(dir: string): void {
  for (const name of readdirSync(dir).filter((each) => each.startsWith(DRAFT))) {
    const { mtimeMs = Infinity } = statSync(join(dir, name), { throwIfNoEntry: false }) ?? {};
    if (Date.now() - mtimeMs > ABANDONED_AFTER) rmSync(join(dir, name), { recursive: true, force: true });
  }
}

import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, relative } from 'node:path';
import type { Readable } from 'node:stream';
import { timestamp } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import { writeDurably } from '../host/files.ts';
import { newerFileIn } from '../host/formats.ts';
import type { Home } from '../host/home.ts';
import { tryLock } from '../store/lock.ts';
import { readArchive } from './archive.ts';
import { hasStore, isBackedUp } from './contents.ts';
import { badArchive, CLUSTER_FILE, type Manifest, newerArchive, quoted } from './manifest.ts';
import { commitRestore, finishRestore, RESTORED, unpackedIn } from './placing.ts';

/** What a daemon that failed to start leaves, or a new filesystem has. A home with no more than these is empty. */
const LITTER = ['lock', 'daemon.log', 'daemon.sock', 'restoring', 'lost+found'];

export interface RestoreOptions {
  /** Move the home's state aside, if it has any. */
  replace: boolean;
  signal: AbortSignal;
}

/** Unpacks and checks all of a backup, and only then makes it the home's state. It holds the home's lock from then on. */
export async function restore(
  home: Home,
  input: Readable,
  { replace, signal }: RestoreOptions,
): Promise<{ manifest: Manifest; replaced: string | undefined }> {
  const made = outermostMissing(home.dir);
  const hadLock = existsSync(home.path('lock'));
  // Also before the lock, so that a wrong TENDER_HOME gets neither that file nor a new mode.
  if (!replace && !made && !hadLock) expectEmpty(home);
  home.prepare();
  if (!tryLock(home.path('lock'))) {
    throw new TenderError('HomeBusy', `a daemon, or another restore, is running in ${home.dir}`, {
      next: 'Stop the daemon with "tender down --keep", or point TENDER_HOME at an empty folder.',
    });
  }
  finishRestore(home);
  if (!replace) expectEmpty(home);
  const dir = unpackedIn(home);
  let manifest: Manifest;
  try {
    mkdirSync(join(dir, 'components'), { recursive: true, mode: 0o700 });
    manifest = await unpack(input, dir, signal);
    const note = { version: 1, takenAt: manifest.takenAt, restoredAt: timestamp(Date.now()) };
    writeDurably(join(dir, 'components', RESTORED), `${JSON.stringify(note)}\n`);
  } catch (error) {
    rmSync(home.path('restoring'), { recursive: true, force: true });
    if (!hadLock) rmSync(home.path('lock'));
    if (made) removeEmpty(home.dir, made);
    throw error;
  }
  return { manifest, replaced: commitRestore(home) };
}

/** Throws if `restore` would refuse the backup, and touches no home. */
export async function checkBackup(input: Readable, signal: AbortSignal): Promise<Manifest> {
  const dir = mkdtempSync(join(tmpdir(), 'tender-backup-'));
  try {
    return await unpack(input, dir, signal);
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

async function unpack(input: Readable, dir: string, signal: AbortSignal): Promise<Manifest> {
  const manifest = await readArchive(input, dir, expectHome, signal);
  const newer = newerFileIn(dir);
  if (newer) throw newerArchive(`its ${relative(dir, newer.file)} has format ${newer.format}`);
  return manifest;
}

function expectHome(paths: string[]): void {
  if (paths.includes(CLUSTER_FILE))
    throw new TenderError('InvalidInput', 'that is the backup of one cluster, and not of a home', {
      next: 'Use: tender cluster restore FILE',
    });
  const strange = paths.find((path) => !isBackedUp(path));
  if (strange !== undefined) throw badArchive(`it lists ${quoted(strange)}, which no backup holds`);
  if (!hasStore(paths)) throw badArchive('it holds no store');
}

function expectEmpty({ dir }: Home): void {
  const [found] = readdirSync(dir).filter((name) => !LITTER.includes(name));
  if (found === undefined) return;
  throw new TenderError('HomeNotEmpty', `${dir} is not empty: it holds ${found}`, {
    next: 'Point TENDER_HOME at an empty folder, or add --replace, which moves the state of this home aside.',
  });
}

function outermostMissing(path: string): string | undefined {
  return existsSync(path) ? undefined : (outermostMissing(dirname(path)) ?? path);
}

/** Removes `path`, and the folders above it up to `top`, for as long as nobody else has put anything there. */
function removeEmpty(path: string, top: string): void {
  if (readdirSync(path).length > 0) return;
  rmSync(path, { recursive: true });
  if (path !== top) removeEmpty(dirname(path), top);
}

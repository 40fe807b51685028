import Libsql from 'libsql';
import { delay, SECOND, systemClock } from '../host/clock.ts';
import { codeOf, TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import { connectUnix } from '../host/streams.ts';

const PATIENCE = 60 * SECOND;

/** Kept from the garbage collector, which would let the lock go. */
const held = new Set<Libsql.Database>();

/**
 * Takes the home's lock until this process ends. False if another daemon serves the home.
 * One that is still starting, or already stopping, is waited for.
 */
export async function claimHome(home: Home): Promise<boolean> {
  const deadline = systemClock.now() + PATIENCE;
  while (!tryLock(home.path('lock'))) {
    const socket = await connectUnix(home.path('daemon.sock')).catch(() => undefined);
    if (socket?.destroy()) return false;
    if (systemClock.now() > deadline) {
      throw new TenderError(
        'HomeBusy',
        `another process holds the lock of ${home.dir}, but does not answer`,
        {
          next: `Find it with: fuser ${home.path('lock')}`,
        },
      );
    }
    // Unevenly, so that two who keep each other from the lock do not do so for ever.
    await delay(systemClock, 10 + Math.random() * 20);
  }
  return true;
}

/** Node has no flock. SQLite's lock is the kernel's too, so even `kill -9` frees it, and no child inherits it. */
function tryLock(file: string): boolean {
  const db = new Libsql(file);
  try {
    db.exec('PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE');
    held.add(db);
    return true;
  } catch (error) {
    db.close();
    if (codeOf(error) === 'SQLITE_BUSY') return false;
    if (codeOf(error) !== 'SQLITE_NOTADB') throw error;
    throw new TenderError('BadHome', `${file} should be empty, and is not`, { next: 'Delete that file.' });
  }
}

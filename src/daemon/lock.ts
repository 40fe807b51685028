import { delay, SECOND, systemClock } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import { connectUnix } from '../host/streams.ts';
import { tryLock } from '../store/lock.ts';

const PATIENCE = 60 * SECOND;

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

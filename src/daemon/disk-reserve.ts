import { type Clock, MINUTE, SECOND } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import type { Home } from '../host/home.ts';
import type { Log } from '../host/log.ts';
import { Ballast } from '../store/ballast.ts';
import { Database } from '../store/database.ts';

/** Not at once, so that a first rental has the disk to itself. */
const FIRST_FILL = 3 * SECOND;

/** Has the home's databases draw on a ballast when the disk is full, and keeps that filled. Call it before any is opened. */
export function keepDiskReserve(home: Home, clock: Clock, log: Log): void {
  const ballast = new Ballast(home.path('ballast'));
  Database.ballast = ballast;
  async function refill(): Promise<void> {
    await ballast
      .refill()
      .catch((error: unknown) => log.warn({ error: messageOf(error) }, 'ballast not filled'));
    clock.after(MINUTE, () => void refill());
  }
  clock.after(FIRST_FILL, () => void refill());
}

import type { Clock } from '../host/clock.ts';
import type { Log } from '../host/log.ts';
import type { Store } from '../store/store.ts';
import type { Activity } from './activity.ts';

/** All that a controller takes from the world, so that a test or a simulation can supply its own. */
export interface Runtime {
  store: Store;
  clock: Clock;
  log: Log;
  activity?: Activity;
}

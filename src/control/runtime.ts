import type { Clock } from '../host/clock.ts';
import type { Log } from '../host/log.ts';
import type { Resource } from '../kinds/kind.ts';
import type { Store } from '../store/store.ts';
import type { Activity } from './activity.ts';

/** All that a controller takes from the world, so that a test or a simulation can supply its own. */
export interface Runtime {
  store: Store;
  clock: Clock;
  log: Log;
  activity?: Activity;
  /** Absent where no other process shares the store, so that every object is ours to act on. */
  duty?: Duty;
}

/** Which objects of a shared store this process is the one to act on. */
export interface Duty {
  covers(object: Resource): boolean;
  /** Calls back when `covers` may have changed for objects that have not. Returns a function that ends that. */
  listen?(listener: () => void): () => void;
  /** Throws once a pass that is under way must have no further effect. */
  check?(): void;
}

export function isOurs({ duty }: Runtime, object: Resource): boolean {
  return duty?.covers(object) ?? true;
}

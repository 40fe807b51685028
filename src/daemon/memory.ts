import { type Clock, SECOND } from '../host/clock.ts';
import { collectGarbage } from '../host/garbage.ts';

const QUIET = 5 * SECOND;

/**
 * Returns a function to call on each piece of work. Once the work has stopped, the garbage is collected:
 * V8 does that only when more memory is needed, so an idle daemon would keep all that it had ever used.
 */
export function tidyWhenQuiet(clock: Clock): () => void {
  let cancel = () => {};
  return () => {
    cancel();
    cancel = clock.after(QUIET, collectGarbage);
  };
}

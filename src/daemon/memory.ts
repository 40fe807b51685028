import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { type Clock, SECOND } from '../host/clock.ts';

const QUIET = 5 * SECOND;

/**
 * Returns a function to call on each piece of work. Once the work has stopped, the garbage is collected:
 * V8 does that only when more memory is needed, so an idle daemon would keep all that it had ever used.
 */
export function tidyWhenQuiet(clock: Clock): () => void {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc') as () => void;
  let cancel = () => {};
  return () => {
    cancel();
    cancel = clock.after(QUIET, collect);
  };
}

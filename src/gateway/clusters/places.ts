import { setMaxListeners } from 'node:events';
import { XrpcError } from '../../atproto/xrpc.ts';
import { Tally } from '../../host/tally.ts';
import type { Member } from '../context.ts';

/** Limits how many of something each member has open, and ends them when the member goes. */
export class Places {
  readonly #most: number;
  readonly #what: string;
  readonly #taken = new Tally();

  constructor(most: number, what: string) {
    this.#most = most;
    this.#what = what;
  }

  /** Holds a place until `use` aborts. Throws 429 if there is none. */
  take({ did, gone }: Member, use: AbortController): void {
    if (gone.aborted || use.signal.aborted)
      throw new XrpcError(401, 'Unauthorized', 'this access has just ended');
    const taken = this.#taken.of(did);
    if (taken >= this.#most)
      throw new XrpcError(429, 'RateLimitExceeded', `you have ${taken} ${this.#what} open: end some first`);
    const free = this.#taken.add(did);
    const end = () => use.abort();
    setMaxListeners(0, gone);
    gone.addEventListener('abort', end);
    use.signal.addEventListener('abort', () => {
      gone.removeEventListener('abort', end);
      free();
    });
  }
}

import { setMaxListeners } from 'node:events';
import { XrpcError } from '../../atproto/xrpc.ts';
import type { Member } from '../context.ts';

/** Limits how many of something each member has open, and ends them when the member goes. */
export class Places {
  readonly #most: number;
  readonly #what: string;
  readonly #taken = new Map<string, number>();

  constructor(most: number, what: string) {
    this.#most = most;
    this.#what = what;
  }

  /** Holds a place until `use` aborts. Throws 429 if there is none. */
  take({ did, gone }: Member, use: AbortController): void {
    if (gone.aborted || use.signal.aborted)
      throw new XrpcError(401, 'Unauthorized', 'this access has just ended');
    const taken = this.#taken.get(did) ?? 0;
    if (taken >= this.#most)
      throw new XrpcError(429, 'RateLimitExceeded', `you have ${taken} ${this.#what} open: end some first`);
    this.#taken.set(did, taken + 1);
    const end = () => use.abort();
    setMaxListeners(0, gone);
    gone.addEventListener('abort', end);
    use.signal.addEventListener('abort', () => {
      gone.removeEventListener('abort', end);
      const left = (this.#taken.get(did) ?? 0) - 1;
      if (left > 0) this.#taken.set(did, left);
      else this.#taken.delete(did);
    });
  }
}

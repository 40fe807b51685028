import type { Cache } from '../control/cache.ts';
import type { Result } from '../control/controller.ts';
import { SECOND } from '../host/clock.ts';
import { hasReason, messageOf } from '../host/errors.ts';
import { Bid } from '../kinds/bid.ts';
import type { Explanation } from '../kinds/fields.ts';
import type { BidderOptions } from './context.ts';

// What keeps a flood of requests from filling a bidder's store, or taking all its workers.

/** Of Bids that were declined or have lapsed, and of each requester's open ones. */
const MAX_UNSOLD = 1024;
/** A stranger's repo can be as slow as it likes, so only this many of the Bid controller's workers wait for one. */
export const STRANGERS_AT_ONCE = 16;
const QUEUE_TIME = 4 * SECOND;

export function busy(cause: string): Explanation {
  return { reason: 'Busy', message: `has ${cause}`, next: 'Try again later, or rent from another bidder.' };
}

/** Wraps the judging of a request so that it takes its turn. `decline` is for one whose turn does not come. */
export function inTurn(
  { party, runtime: { clock } }: BidderOptions,
  judge: (bid: Bid) => Promise<Result>,
  decline: (bid: Bid, why: Explanation) => Promise<Result>,
): (bid: Bid) => Promise<Result> {
  const { acquaintances } = party.gate;
  let judging = 0;
  return async (bid) => {
    const { requesterDid, askedAt } = bid.spec;
    if (acquaintances.has(requesterDid)) return judge(bid);
    if (judging < STRANGERS_AT_ONCE) {
      judging++;
      return judge(bid).finally(() => judging--);
    }
    if (await acquaintances.isVouchedFor(requesterDid)) return judge(bid);
    return clock.now() < Date.parse(askedAt) + QUEUE_TIME
      ? { after: SECOND / 4 }
      : decline(bid, busy('too many requests from DIDs with no vouch'));
  };
}

/** Deletes the oldest Bids that sold nothing, beyond `most`. An accept of one is then refused as of no open bid. */
export function trimUnsold(
  { runtime: { store, log } }: Pick<BidderOptions, 'runtime'>,
  cache: Cache<Bid>,
  most = MAX_UNSOLD,
): void {
  const shelved = cache.index(shelfOf);
  const trimming = new Set<string>();
  cache.listen((_, bid) => {
    const shelf = bid && shelfOf(bid);
    if (!shelf || trimming.has(shelf) || shelved(shelf).length <= most) return;
    trimming.add(shelf);
    void trim(shelf)
      .catch((error: unknown) => log.warn({ error: messageOf(error) }, 'bids not trimmed'))
      .finally(() => trimming.delete(shelf));
  });

  async function trim(shelf: string): Promise<void> {
    const newestFirst = shelved(shelf).toSorted((a, b) => b.spec.askedAt.localeCompare(a.spec.askedAt));
    // An eighth more than it must, so that this is rare even in a flood.
    const deletions = newestFirst.slice(most - Math.floor(most / 8)).map(({ metadata }) =>
      // Not if it has changed, as by an accept.
      store.delete(Bid, metadata, { resourceVersion: metadata.resourceVersion }).catch((error: unknown) => {
        if (!hasReason(error, 'Conflict', 'NotFound')) throw error;
      }),
    );
    await Promise.all(deletions);
  }
}

function shelfOf({ metadata, spec, status: { phase } }: Bid): string | undefined {
  if (metadata.deletionTimestamp || spec.accept) return undefined;
  if (phase === 'Offered') return spec.requesterDid;
  return phase === 'Declined' || phase === 'Lapsed' ? 'closed' : undefined;
}

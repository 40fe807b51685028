import type { Cache } from '../control/cache.ts';
import { hasReason } from '../host/errors.ts';
import { Tally } from '../host/tally.ts';
import type { Bid } from '../kinds/bid.ts';
import { NSID } from '../market/nsid.ts';
import { find, read } from '../market/read.ts';
import { publishReceipt } from '../market/receipt.ts';
import { readRfp } from '../market/rfp.ts';
import type { Receipt } from '../market/shapes.ts';
import { receiptUri } from '../market/uris.ts';
import { barredBy, LATE_WRITE } from '../market/write.ts';
import type { BidderOptions } from './context.ts';

/** Issues receipts, and knows which may yet reach the repo though their writes were given up on. */
export class Receipts {
  readonly #options: BidderOptions;
  readonly #unanswered = new Tally();

  /** `bids` must not have started yet. */
  constructor(options: BidderOptions, bids: Cache<Bid>) {
    this.#options = options;
    // An earlier process may have sent one.
    bids.listen((_, bid, before) => {
      if (!before && bid?.status.phase === 'Reserved') this.#doubt(bid);
    });
  }

  /** The receipt for a Bid's accept, old or new. Undefined if the requester took the accept back before there was one. */
  async issue(bid: Bid): Promise<Receipt | undefined> {
    const { party } = this.#options;
    const { spec, status } = bid;
    if (!spec.accept) return undefined;
    const graceSeconds = status.lease?.graceSeconds;
    const lease = status.lease && (graceSeconds ? { graceSeconds } : {});
    try {
      const [accept, { vm }] = await Promise.all([
        read(party, NSID.accept, spec.accept),
        readRfp(party, spec.rfp),
      ]);
      return await publishReceipt(party, accept, vm, lease).catch((error: unknown) => {
        if (!barredBy(error)) this.#doubt(bid);
        throw error;
      });
    } catch (error) {
      if (!hasReason(error, 'InvalidRecord')) throw error;
      return this.find(bid);
    }
  }

  async find({ spec }: Bid): Promise<Receipt | undefined> {
    const { party } = this.#options;
    return spec.accept && find(party, NSID.receipt, receiptUri(party.did, spec.accept));
  }

  /** While this holds, finding no receipt proves nothing. Ask before looking. */
  mayArrive({ metadata }: Bid): boolean {
    return this.#unanswered.of(metadata.name) > 0;
  }

  /** By a timer, which a step of the clock does not shorten. */
  #doubt({ metadata }: Bid): void {
    this.#options.runtime.clock.after(LATE_WRITE, this.#unanswered.add(metadata.name));
  }
}

import { backoff, delay, SECOND } from '../host/clock.ts';
import { messageOf } from '../host/errors.ts';
import type { Bid } from '../kinds/bid.ts';
import { usesCalls } from '../kinds/delivery.ts';
import { NSID } from '../market/nsid.ts';
import { read } from '../market/read.ts';
import { rfpClosesAt } from '../market/rfp.ts';
import { isFinalRefusal, submitBid } from '../market/submit.ts';
import type { BidderOptions } from './context.ts';

/** About ten minutes of them, for a request that does not say when it closes. */
const MAX_ATTEMPTS = 14;

/** Tells the requester of a bid, until it has heard or bidding has closed. It can also find the bid by itself. */
export async function deliverBid(
  { party, object, runtime }: BidderOptions,
  { spec, status }: Bid,
  signal: AbortSignal,
): Promise<void> {
  if (!usesCalls(object.spec)) return;
  const { clock, log } = runtime;
  for (let attempt = 0; status.bid && attempt < MAX_ATTEMPTS && !signal.aborted; attempt++) {
    try {
      const [rfp, bid] = await Promise.all([
        read(party, NSID.rfp, spec.rfp),
        read(party, NSID.bid, status.bid),
      ]);
      const service = rfp.value.submitBid;
      if (service && clock.now() < rfpClosesAt(rfp))
        await submitBid(party, { did: spec.requesterDid, service }, bid);
      return;
    } catch (error) {
      if (isFinalRefusal(error)) return;
      log.debug({ bid: status.bid.uri, error: messageOf(error) }, 'bid not delivered');
      await delay(clock, backoff(attempt, 2 * SECOND, 60 * SECOND), signal);
    }
  }
}

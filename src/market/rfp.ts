import * as TID from '@atcute/tid';
import { atUri, parseAtUri, type StrongRef } from '../atproto/records.ts';
import { MINUTE } from '../host/clock.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { read } from './read.ts';
import { linkTo } from './refs.ts';
import type { MarketRecord, Rfp, Vm } from './shapes.ts';
import { compose, publishOnce } from './write.ts';

const BIDDING_WINDOW = 10 * MINUTE;

/** `rkey` is a TID. Store it first, so that a retry finds this RFP and makes no second one. */
export async function publishRfp(
  party: Party,
  { rkey, vm, submitBid }: { rkey: string; vm: Vm; submitBid?: string },
): Promise<Rfp> {
  const payload = await compose(party, NSID.vm, atUri(party.did, NSID.vm, rkey), vm);
  const fields = { domain: 'compute', payload: linkTo(payload), submitBid };
  const rfp = await compose(party, NSID.rfp, atUri(party.did, NSID.rfp, rkey), fields);
  return publishOnce(party, rfp, [payload]);
}

export async function readRfp(
  party: Party,
  ref: StrongRef,
): Promise<{ rfp: Rfp; vm: MarketRecord<typeof NSID.vm> }> {
  const rfp = await read(party, NSID.rfp, ref);
  return { rfp, vm: await read(party, NSID.vm, rfp.value.payload) };
}

/** When bidding ends, in milliseconds since the epoch. Infinity for an RFP that does not say how old it is. */
export function rfpClosesAt({ uri, value }: Rfp): number {
  if (value.createdAt) return Date.parse(value.createdAt) + BIDDING_WINDOW;
  const { rkey } = parseAtUri(uri);
  return TID.validate(rkey) ? TID.parse(rkey).timestamp / 1000 + BIDDING_WINDOW : Infinity;
}

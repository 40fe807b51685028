import type { StrongRef } from '../atproto/records.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { find, read } from './read.ts';
import { collectionOf, invalid, linkTo, sameRef } from './refs.ts';
import type { Bid } from './shapes.ts';
import { bidUris } from './uris.ts';
import type { WifConfig } from './workload-identity.ts';
import { compose, publishOnce } from './write.ts';

export interface Terms {
  /** The collection of the terms record. */
  type: string;
  free: boolean;
  cost: number;
}

export interface PricedBid {
  bid: Bid;
  terms: Terms;
}

/** Bids on `rfp`, free of charge. */
export async function publishBid(
  party: Party,
  { rfp, config, submitAccept }: { rfp: StrongRef; config: WifConfig; submitAccept?: string },
): Promise<Bid> {
  const uris = bidUris(party.did, rfp);
  const wif = await compose(party, NSID.wifConfig, uris.config, config);
  const terms = await compose(party, NSID.freeTerms, uris.terms, { reason: 'free', cost: 0 });
  const fields = { rfp: linkTo(rfp), payload: linkTo(terms), config: linkTo(wif), submitAccept };
  return publishOnce(party, await compose(party, NSID.bid, uris.bid, fields), [wif, terms]);
}

/** The bid of `bidder` on `rfp`, if it has made one. */
export async function findBid(party: Party, bidder: string, rfp: StrongRef): Promise<PricedBid | undefined> {
  const bid = await find(party, NSID.bid, bidUris(bidder, rfp).bid);
  if (!bid) return undefined;
  if (!sameRef(bid.value.rfp, rfp)) throw invalid(bid, 'answers another RFP');
  return { bid, terms: await readTerms(party, bid.value.payload) };
}

async function readTerms(party: Party, ref: StrongRef): Promise<Terms> {
  const free = collectionOf(ref) === NSID.freeTerms;
  const { value } = await read(party, free ? NSID.freeTerms : NSID.x402Terms, ref);
  return { type: value.$type, free, cost: free ? 0 : (value.cost ?? 0) };
}

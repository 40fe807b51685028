import { newTid } from '../../src/atproto/records.ts';
import { publishAccept } from '../../src/market/accept.ts';
import { findBid } from '../../src/market/bid.ts';
import { publishRfp } from '../../src/market/rfp.ts';
import { submitAccept, submitRfp } from '../../src/market/submit.ts';

// A renter that takes each step by hand, against a side of `startMarket`.

export const callee = ({ did, url }) => ({ did, service: url });

export function newRfp(renter, vm = {}, submitBid) {
  return publishRfp(renter, {
    rkey: newTid(renter.clock),
    vm: { role: 'web', cpus: 1, mem: '1G', disk: '1G', ...vm },
    submitBid,
  });
}

export async function askAt(bidder, renter, vm, submitBid) {
  const rfp = await newRfp(renter, vm, submitBid);
  return { rfp, ...(await submitRfp(renter, callee(bidder), rfp)) };
}

export async function newAccept(bidder, renter, rfp, submitEvent) {
  const { bid } = await findBid(renter, bidder.did, rfp);
  return publishAccept(renter, { contractName: 'web', rfp, bid, submitEvent });
}

export async function acceptAt(bidder, renter, rfp, submitEvent) {
  await submitAccept(renter, callee(bidder), await newAccept(bidder, renter, rfp, submitEvent));
}

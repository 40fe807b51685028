import type { StrongRef } from '../atproto/records.ts';
import { timestamp } from '../host/clock.ts';
import { receiptBinding } from './attestation.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { find, read } from './read.ts';
import { authorOf, invalid, linkTo, sameRef } from './refs.ts';
import { type Accept, checkShape, type Receipt, type Rfp } from './shapes.ts';
import { receiptUri } from './uris.ts';
import { compose, publishOnce } from './write.ts';

export async function publishReceipt(
  party: Party,
  accept: Accept,
  vm: StrongRef,
  lease?: Receipt['value']['lease'],
): Promise<Receipt> {
  const { rfp, bid, submitEvent } = accept.value;
  const body = {
    $type: NSID.receipt,
    rfp: linkTo(rfp),
    bid: linkTo(bid),
    accept: linkTo(accept),
    payload: linkTo(vm),
    ...(submitEvent !== undefined && { submitEvent }),
    ...(lease && { lease }),
    createdAt: timestamp(party.clock.now()),
  };
  const fields = { ...body, cid: receiptBinding(body, accept.value, authorOf(accept)) };
  return publishOnce(party, await compose(party, NSID.receipt, receiptUri(party.did, accept), fields));
}

/**
 * The receipt of `bidder` for an accept, if it has issued one. That of a withdrawn accept is found too, so that
 * its guest can be released. Its binding cannot then be recomputed, but it still names the accept by CID.
 */
export async function findReceipt(
  party: Party,
  bidder: string,
  accept: StrongRef,
): Promise<Receipt | undefined> {
  const receipt = await find(party, NSID.receipt, receiptUri(bidder, accept));
  if (!receipt) return undefined;
  if (!sameRef(receipt.value.accept, accept)) throw invalid(receipt, 'is for another accept');
  const [rfp, original] = await Promise.all([
    read(party, NSID.rfp, receipt.value.rfp),
    party.verified.get(accept) ?? find(party, NSID.accept, accept.uri),
  ]);
  checkReceiptPayload(receipt, rfp);
  if (original?.cid === accept.cid) checkReceiptBinding(receipt, checkShape(NSID.accept, original));
  return receipt;
}

export function checkReceiptBinding(receipt: Receipt, accept: Accept): void {
  for (const field of ['rfp', 'bid'] as const) {
    if (!sameRef(receipt.value[field], accept.value[field])) {
      throw invalid(receipt, `names another ${field} than its accept does`);
    }
  }
  if (receipt.value.cid !== receiptBinding(receipt.value, accept.value, authorOf(accept))) {
    throw invalid(receipt, 'is not bound to its accept');
  }
}

export function checkReceiptPayload(receipt: Receipt, rfp: Rfp): void {
  const { payload } = receipt.value;
  if (payload && !sameRef(payload, rfp.value.payload))
    throw invalid(receipt, 'names a machine that was not asked for');
}

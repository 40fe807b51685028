import { parseAtUri, type StrongRef } from '../atproto/records.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { linkTo } from './refs.ts';
import type { Accept } from './shapes.ts';
import { acceptUri } from './uris.ts';
import { compose, publishOnce } from './write.ts';

export interface Choice {
  contractName: string;
  rfp: StrongRef;
  bid: StrongRef;
  submitEvent?: string;
}

export async function publishAccept(
  party: Party,
  { contractName, rfp, bid, submitEvent }: Choice,
): Promise<Accept> {
  const uri = acceptUri(party.did, contractName, rfp, bid);
  const fields = { rfp: linkTo(rfp), bid: linkTo(bid), submitEvent };
  return publishOnce(party, await compose(party, NSID.accept, uri, fields));
}

/** A bidder that has already read the accept may still issue a receipt, so keep looking for one. */
export function withdrawAccept(party: Party, { uri }: { uri: string }): Promise<void> {
  return party.account.remove(NSID.accept, parseAtUri(uri).rkey, 'release');
}

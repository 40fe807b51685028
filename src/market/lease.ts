import { atUri, parseAtUri, type StrongRef } from '../atproto/records.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { find } from './read.ts';
import { authorOf, invalid, linkTo, sameRef } from './refs.ts';
import type { MarketRecord } from './shapes.ts';
import { leaseUri } from './uris.ts';
import { type Draft, publishLatest } from './write.ts';

export type Lease = MarketRecord<typeof NSID.lease>;

/** The most receipts in each list of one call. */
export const MAX_RENEWALS = 256;

/** False for an OAuth sign-in whose scope lists collections, and was granted before leases were among them. */
export function mayRenew({ account }: Party): boolean {
  const { credential } = account.session;
  if (credential?.method !== 'oauth') return true;
  return credential.scope.includes(NSID.lease) || credential.scope.includes('transition:generic');
}

/** Replaces the party's one lease record for a contract. A machine's life hangs on it, so it goes first. */
export async function publishLease(
  party: Party,
  receipt: StrongRef,
  fields: Omit<Draft<typeof NSID.lease>, 'receipt'>,
): Promise<void> {
  const draft = { ...fields, receipt: linkTo(receipt) };
  await publishLatest(party, NSID.lease, parseAtUri(receipt.uri).rkey, draft, 'release');
}

export async function findLease(
  party: Party,
  author: string,
  receipt: StrongRef,
): Promise<Lease | undefined> {
  const lease = await find(party, NSID.lease, leaseUri(author, receipt));
  if (!lease) return undefined;
  if (!sameRef(lease.value.receipt, receipt)) throw invalid(lease, 'belongs to another contract');
  // An offset can take a time out of the years that a timestamp holds.
  const year = new Date(lease.value.expiresAt).getUTCFullYear();
  if (!(year >= 1970 && year <= 9999)) throw invalid(lease, 'has a time that cannot be read');
  return lease;
}

/** The expiry that both sides have signed: neither can lengthen a rental alone. */
export async function signedExpiry(
  party: Party,
  requester: string,
  receipt: StrongRef,
): Promise<number | undefined> {
  const asked = await findLease(party, requester, receipt);
  const given = asked && (await findLease(party, authorOf(receipt), receipt));
  return asked && given && Math.min(Date.parse(asked.value.expiresAt), Date.parse(given.value.expiresAt));
}

export async function publishRenewal(party: Party, key: string, receipts: string[]): Promise<void> {
  const fields = { receipts: receipts.map((uri) => parseAtUri(uri).rkey) };
  await publishLatest(party, NSID.renewal, key, fields, 'release');
}

/** The version of a requester's renewal record, if it lists this receipt. */
export async function findRenewal(
  party: Party,
  requester: string,
  key: string,
  receipt: StrongRef,
): Promise<string | undefined> {
  const renewal = await find(party, NSID.renewal, atUri(requester, NSID.renewal, key));
  return renewal?.value.receipts.includes(parseAtUri(receipt.uri).rkey) ? renewal.cid : undefined;
}

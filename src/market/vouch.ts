import { atUri } from '../atproto/records.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { compose } from './write.ts';

export async function vouch(party: Party, subject: string): Promise<void> {
  const { value } = await compose(party, NSID.vouch, atUri(party.did, NSID.vouch, subject), {
    kind: 'vouch',
  });
  await party.account.put(NSID.vouch, subject, value);
}

export function removeVouch(party: Party, subject: string): Promise<void> {
  return party.account.remove(NSID.vouch, subject);
}

/** Always asks the voucher's repo, so that a vouch or its removal counts at once. */
export async function vouchesFor(party: Party, voucher: string, subject: string): Promise<boolean> {
  // The DID is the record's key, and a did:web with a port cannot be one.
  if (subject.includes('%')) return false;
  const record = await party.repos.get(atUri(voucher, NSID.vouch, subject));
  return record !== undefined && record.value.kind !== 'denounce';
}

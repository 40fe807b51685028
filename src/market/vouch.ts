import { isRecordKey } from '@atcute/lexicons/syntax';
import { atUri, parseAtUri } from '../atproto/records.ts';
import { TenderError } from '../host/errors.ts';
import { DID_PATTERN } from '../kinds/names.ts';
import type { Reader } from './association.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { publishLatest } from './write.ts';

export interface Vouch {
  voucher: string;
  subject: string;
}

export async function vouch(party: Party, subject: string): Promise<void> {
  await publishLatest(party, NSID.vouch, keyFor(subject), { kind: 'vouch' });
}

export async function removeVouch(party: Party, subject: string): Promise<void> {
  await party.account.remove(NSID.vouch, keyFor(subject));
}

export async function vouchesFor(reader: Reader, voucher: string, subject: string): Promise<boolean> {
  if (!isRecordKey(subject)) return false;
  const record = await reader.record(atUri(voucher, NSID.vouch, subject));
  return record !== undefined && record.value.kind !== 'denounce';
}

/** Everyone for whom a party vouches. */
export async function vouchedFor(party: Pick<Party, 'did' | 'repos'>): Promise<string[]> {
  return (await party.repos.list(party.did, NSID.vouch))
    .flatMap(({ uri, value }) => (value.kind === 'denounce' ? [] : parseAtUri(uri).rkey))
    .filter((did) => DID_PATTERN.test(did));
}

/** Tells `renter` how the `missing` vouches are added. `as` names the bidder to its own daemon, as its DID does too. It is `false` for one that acts as its home's own account. */
export function howToVouch(
  missing: readonly Vouch[],
  renter: string,
  as?: string | false,
): string | undefined {
  const outward = missing.find(({ voucher }) => voucher === renter);
  const inward = missing.find(({ voucher }) => voucher !== renter);
  const flag = as === false ? '' : ` --as ${as ?? inward?.voucher}`;
  const ask = inward && `Ask its operator to run: tender vouch ${renter}${flag}`;
  if (!outward) return ask;
  const command = `tender vouch ${outward.subject}`;
  return ask ? `If you trust it, run "${command}". ${ask}` : `If you trust it, run: ${command}`;
}

function keyFor(subject: string): string {
  if (isRecordKey(subject)) return subject;
  throw new TenderError(
    'Invalid',
    'a DID with a "%" or of over 512 characters cannot be the key of a vouch',
    {
      next: 'Ask its owner for a did:plc, or a did:web with no port.',
    },
  );
}

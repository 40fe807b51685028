import type { StoredRecord } from '../atproto/records.ts';
import { hasReason } from '../host/errors.ts';
import type { Party } from './party.ts';
import { eventUris } from './uris.ts';
import { leadOf, OWN_RECORDS, ownEndings, ownRecords } from './usage-index.ts';
import type { Side } from './usage.ts';

export interface Deal {
  /** Our accept, or our receipt. */
  record: StoredRecord;
  /** Whether our repo also has our vm.delete, or our vm.terminated. */
  ended: boolean;
}

/** The contracts that this home entered before a time, by its repo. Another home on the same account signs with another key. */
export async function ownDeals(
  party: Party,
  side: Side,
  until: number,
  signal: AbortSignal,
): Promise<Deal[]> {
  const { opening, ending } = OWN_RECORDS[side];
  const endings = await ownEndings(party, side, signal);
  const deals: Deal[] = [];
  for await (const record of ownRecords(party, opening, signal)) {
    const { createdAt, signatures } = record.value;
    const isOurs = Array.isArray(signatures) && signatures.some((each) => Object(each).key === party.key.did);
    if (!isOurs || !(Date.parse(String(createdAt)) < until)) continue;
    try {
      const lead = leadOf(record, side, endings, { since: 0, until: Infinity });
      if (lead)
        deals.push({
          record,
          ended: endings.has(eventUris(party.did, { uri: lead.receipt }, { type: ending }).payload),
        });
    } catch (error) {
      if (!hasReason(error, 'InvalidRecord')) throw error;
    }
  }
  return deals;
}

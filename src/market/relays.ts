import { atUri } from '../atproto/records.ts';
import { hasReason } from '../host/errors.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { find } from './read.ts';
import { publishLatest } from './write.ts';

/** The relays that `did` lists, on which those who trust it look for bidders too. */
export async function relaysOf(party: Party, did: string): Promise<string[]> {
  const listed = await find(party, NSID.relays, atUri(did, NSID.relays, 'self')).catch((error: unknown) => {
    if (!hasReason(error, 'InvalidRecord')) throw error;
  });
  const urls = (listed?.value.relays ?? []).filter((url) => /^https?:/.test(url) && URL.canParse(url));
  return urls.map((url) => new URL(url).origin);
}

/** Replaces the party's list. The record cannot be empty, so no relays means no record. */
export async function listRelays(party: Party, urls: string[]): Promise<void> {
  if (urls.length === 0) return party.account.remove(NSID.relays, 'self');
  const relays = [...new Set(urls.map((url) => new URL(url).origin))];
  await publishLatest(party, NSID.relays, 'self', { relays });
}

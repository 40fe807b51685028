import { atUri } from '../atproto/records.ts';
import { MINUTE, timestamp } from '../host/clock.ts';
import { ticketIn } from '../net/iroh/ticket.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { find } from './read.ts';
import { authorOf } from './refs.ts';
import type { Fields } from './shapes.ts';
import { compose, placed } from './write.ts';

const HEARTBEAT_LIFE = 5 * MINUTE;

export type Offering = Fields<typeof NSID.offering>;

/** What a bidder says about itself. */
export interface Listing {
  offering?: Offering;
  heartbeat?: Fields<typeof NSID.heartbeat>;
}

/** Replaces the party's offering, and counts as a heartbeat. `endpoint` is an http(s) origin, and `ticket` an iroh one. */
export async function publishOffering(
  party: Party,
  {
    endpoint,
    ticket,
    ...limits
  }: { endpoint: string; ticket?: string } & Pick<
    Offering,
    | 'maxCpus'
    | 'maxMem'
    | 'maxDisk'
    | 'maxLifetimeSeconds'
    | 'leases'
    | 'nestedVirt'
    | 'flavors'
    | 'isolation'
    | 'backends'
    | 'delivery'
  >,
): Promise<void> {
  const offering = await compose(party, NSID.offering, self(party.did, NSID.offering), {
    ...limits,
    appliesTo: [NSID.vm],
    endpoints: [{ kind: 'https', address: endpoint }, ...(ticket ? [{ kind: 'iroh', address: ticket }] : [])],
  });
  // A commit of several records cannot say "create or replace".
  const writes = [offering, await composeHeartbeat(party)].map(async (record) => ({
    action: (await party.repos.get(record.uri)) ? ('update' as const) : ('create' as const),
    ...placed(record),
  }));
  await party.account.write(await Promise.all(writes));
}

export async function publishHeartbeat(party: Party): Promise<void> {
  await party.account.put(NSID.heartbeat, 'self', (await composeHeartbeat(party)).value, 'heartbeat');
}

/** The endpoints stay, since those who hold a guest still need them to release it. */
export async function withdrawOffering(party: Party, { drained = false } = {}): Promise<void> {
  const offering = await find(party, NSID.offering, self(party.did, NSID.offering));
  if (!offering) return;
  const withdrawnAt = timestamp(party.clock.now());
  await party.account.put(NSID.offering, 'self', { ...offering.value, appliesTo: [], withdrawnAt, drained });
}

export async function readListing(party: Party, bidder: string): Promise<Listing> {
  const [offering, heartbeat] = await Promise.all([
    find(party, NSID.offering, self(bidder, NSID.offering)),
    find(party, NSID.heartbeat, self(bidder, NSID.heartbeat)),
  ]);
  const named = heartbeat?.value.offering;
  const elsewhere =
    !offering && named && authorOf({ uri: named }) === bidder
      ? await find(party, NSID.offering, named)
      : undefined;
  return { offering: (offering ?? elsewhere)?.value, heartbeat: heartbeat?.value };
}

/** Where a bidder takes calls, whether or not it is still selling. */
export function endpointOf({ offering }: Listing): string | undefined {
  for (const { kind, address } of offering?.endpoints ?? []) {
    const url = kind === 'https' && URL.canParse(address) ? new URL(address) : undefined;
    if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return url.origin;
  }
  return undefined;
}

/** Whether it can hear of a record only from a stream. */
export function takesNoCalls({ offering }: Listing): boolean {
  return offering !== undefined && (offering.delivery === 'streams' || !offering.endpoints?.length);
}

/** One read, for sifting many DIDs. */
export async function isAlive(party: Party, bidder: string): Promise<boolean> {
  const heartbeat = await find(party, NSID.heartbeat, self(bidder, NSID.heartbeat));
  return isFresh(heartbeat?.value, party.clock.now());
}

/** The time of the bidder's heartbeat, if it has one and that is stale. */
export async function staleSince(party: Party, bidder: string): Promise<number | undefined> {
  const heartbeat = (await find(party, NSID.heartbeat, self(bidder, NSID.heartbeat)))?.value;
  if (!heartbeat || isFresh(heartbeat, party.clock.now())) return undefined;
  return Date.parse(heartbeat.createdAt) || undefined;
}

export function isFresh(heartbeat: Listing['heartbeat'], now: number): boolean {
  return heartbeat !== undefined && now - Date.parse(heartbeat.createdAt) <= HEARTBEAT_LIFE;
}

/** The ticket at which a bidder takes calls, if it has one. */
export function ticketOf({ offering }: Listing): string | undefined {
  return (
    offering?.endpoints?.map(({ kind, address }) => kind === 'iroh' && ticketIn(address)).find(Boolean) ||
    undefined
  );
}

function composeHeartbeat(party: Party) {
  return compose(party, NSID.heartbeat, self(party.did, NSID.heartbeat), {
    offering: self(party.did, NSID.offering),
  });
}

function self(did: string, collection: string): string {
  return atUri(did, collection, 'self');
}

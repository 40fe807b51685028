import { atUri } from '../atproto/records.ts';
import { MINUTE, timestamp } from '../host/clock.ts';
import type { Explanation } from '../kinds/fields.ts';
import { TO_TURN_ON_IROH } from '../kinds/iroh.ts';
import { formatDuration, formatSeconds, parseSize } from '../kinds/quantity.ts';
import { ticketIn } from '../net/iroh/ticket.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { find } from './read.ts';
import { authorOf } from './refs.ts';
import type { Fields, Vm } from './shapes.ts';
import { compose, placed } from './write.ts';

const HEARTBEAT_LIFE = 5 * MINUTE;

/** What a `compute.vm` asks for by leaving a size out. */
export const VM_DEFAULTS = { cpus: 2, mem: '4G', disk: '50G' } as const;

export const LACK_OF_VMS = 'sells no VMs';
export const TO_SELL_VMS =
  'Rent from another bidder. If this one is yours, see what its backends lack with: tender doctor';

type Offering = Fields<typeof NSID.offering>;

/** What a bidder says about itself. */
export interface Listing {
  offering?: Offering;
  heartbeat?: Fields<typeof NSID.heartbeat>;
}

export type Judgement =
  | { usable: true; endpoint?: string }
  | { usable: false; code: 'Offline' | 'Unsupported' | 'TooLarge'; reason: string; next?: string };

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

interface Question {
  vm: Omit<Vm, 'role'>;
  now: number;
  /** One that the user named needs no heartbeat. */
  named?: boolean;
  /** False if the asker has no iroh. */
  iroh?: boolean;
}

/** Whether a bidder is worth asking for `vm`. A reason follows its DID. */
export function judgeListing(listing: Listing, { vm, now, named = false, iroh = true }: Question): Judgement {
  const { offering, heartbeat } = listing;
  const no = (code: 'Offline' | 'Unsupported' | 'TooLarge', reason: string, next?: string) => ({
    usable: false as const,
    code,
    reason,
    next,
  });
  if (!offering) return no('Offline', 'offers nothing');
  if (offering.withdrawnAt && offering.appliesTo.length === 0)
    return no(
      'Offline',
      'has withdrawn its offering',
      offering.drained ? 'Its operator has drained it. If that is you, run: tender resume' : undefined,
    );
  if (!isFresh(heartbeat, now) && !named) {
    const age = heartbeat && formatDuration(now - Date.parse(heartbeat.createdAt));
    const doubt =
      age &&
      `Its last is dated ${age} ago, so it is down, or its clock is about that far behind ours. To compare clocks: tender doctor`;
    return no('Offline', 'has sent no heartbeat in the last 5 minutes', doubt);
  }
  if (!offering.appliesTo.includes(NSID.vm)) return no('Unsupported', 'does not sell machines');
  const endpoint = endpointOf(listing);
  if (!endpoint && !takesNoCalls(listing)) {
    if (!ticketOf(listing)) return no('Unsupported', 'has no http(s) or iroh endpoint');
    if (!iroh) return no('Unsupported', 'is reached only through iroh', TO_TURN_ON_IROH);
  }
  if (!iroh && vm.kind !== 'deno' && isForeign(offering))
    return no('Unsupported', 'has guests that are reached only through iroh', TO_TURN_ON_IROH);
  if (vm.nestedVirt && !offering.nestedVirt) return no('Unsupported', 'has no nested virtualisation');
  if (vm.image && !offering.images) return no('Unsupported', 'boots only its own images');
  if (vm.isolation && !sellsVms(offering)) return no('Unsupported', LACK_OF_VMS, TO_SELL_VMS);
  if (vm.flavor && !offering.flavors?.includes(vm.flavor))
    return no('Unsupported', lackOfFlavor(vm.flavor), TO_SELL_VMS);
  const limit = exceededLimit(offering, vm);
  return limit ? no('TooLarge', `offers at most ${limit}`) : { usable: true, endpoint };
}

/** Follows the DID of a bidder that was asked for longer than it sells. */
export function tooLong(maxLifetimeSeconds: number): Explanation {
  const longest = formatSeconds(maxLifetimeSeconds);
  return {
    reason: 'TooLong',
    message: `sells a machine for at most ${longest}`,
    next: `Ask for less, with --ttl ${longest} (in a manifest, ttlSeconds: ${maxLifetimeSeconds}).`,
  };
}

/** Other implementations add nothing to an offering. */
function isForeign({ isolation, maxDisk, flavors }: Offering): boolean {
  return !isolation && maxDisk === undefined && flavors === undefined;
}

/** Other implementations run Firecracker. Tender's earliest said nothing of isolation, and ran no VMs. */
function sellsVms(offering: Offering): boolean {
  return offering.isolation?.includes('vm') ?? isForeign(offering);
}

/** Follows the DID of a bidder that does not sell `flavor`. */
export function lackOfFlavor(flavor: string): string {
  if (flavor === 'full') return 'sells no VMs with the full image';
  return flavor === 'node' ? 'sells no Kubernetes nodes' : 'does not sell that flavor of guest';
}

function exceededLimit(
  { maxCpus = Infinity, maxMem, maxDisk }: Offering,
  vm: Omit<Vm, 'role'>,
): string | undefined {
  const { cpus = VM_DEFAULTS.cpus, mem = VM_DEFAULTS.mem, disk = VM_DEFAULTS.disk } = vm;
  // A limit that we cannot read is left for the bidder to apply.
  const exceeds = (size: string, limit = '') => (parseSize(size) ?? 0) > (parseSize(limit) ?? Infinity);
  if (cpus > maxCpus) return `${maxCpus} ${maxCpus === 1 ? 'CPU' : 'CPUs'}`;
  if (exceeds(mem, maxMem)) return `${maxMem} of memory`;
  if (exceeds(disk, maxDisk)) return `${maxDisk} of disk`;
  return undefined;
}

function composeHeartbeat(party: Party) {
  return compose(party, NSID.heartbeat, self(party.did, NSID.heartbeat), {
    offering: self(party.did, NSID.offering),
  });
}

function self(did: string, collection: string): string {
  return atUri(did, collection, 'self');
}

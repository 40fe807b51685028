// Whether a bidder's offering fits a request, and the words for a miss, which the bidder uses too.
import type { Explanation } from '../kinds/fields.ts';
import { TO_TURN_ON_IROH } from '../kinds/iroh.ts';
import { formatDuration, formatSeconds, parseSize } from '../kinds/quantity.ts';
import { NSID } from './nsid.ts';
import { endpointOf, isFresh, type Listing, type Offering, takesNoCalls, ticketOf } from './offering.ts';
import { type Vm, VM_DEFAULTS } from './shapes.ts';

export const LACK_OF_VMS = 'sells no VMs';
export const TO_SELL_VMS =
  'Rent from another bidder. If this one is yours, see what its backends lack with: tender doctor';

export type Judgement =
  | { usable: true; endpoint?: string }
  | { usable: false; code: 'Offline' | 'Unsupported' | 'TooLarge'; reason: string; next?: string };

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

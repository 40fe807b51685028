import type { Explanation } from '../kinds/fields.ts';
import type { Bidder } from '../kinds/parties.ts';
import { parseSize } from '../kinds/quantity.ts';
import type { Finding } from '../machines/driver.ts';
import { lackOfFlavor, VM_DEFAULTS } from '../market/offering.ts';
import type { Verdict } from '../market/policies.ts';
import type { Vm } from '../market/shapes.ts';
import type { Capacity, Size } from './capacity.ts';

/** All that a bidder knows when it decides on a request. */
export interface Situation {
  bidder: Bidder;
  /** The name of the Bid. */
  name: string;
  requester: string;
  vm: Vm;
  policy: Verdict;
  sharesKernel: boolean;
  flavors: string[];
  /** What stops any guest from starting on this host. */
  hostFault: Finding | undefined;
  capacity: Capacity;
  now: number;
}

const MAX_USER_DATA = 2 ** 18;

export function requestedSize({
  cpus = VM_DEFAULTS.cpus,
  mem = VM_DEFAULTS.mem,
  disk = VM_DEFAULTS.disk,
}: Vm): Size {
  return { cpus, mem: parseSize(mem) ?? Number.NaN, disk: parseSize(disk) ?? Number.NaN };
}

/** A message follows the bidder's DID. Trust comes first, so that a stranger learns nothing about the host. */
const CHECKS: ((situation: Situation, size: Size) => Explanation | undefined | false | '')[] = [
  ({ policy, bidder, requester }) =>
    !policy.allowed && {
      reason: 'Untrusted',
      message: policy.missingVouch
        ? `has not vouched for ${requester}`
        : `refuses by its policy: ${policy.reason}`,
      next:
        policy.missingVouch &&
        `Ask its operator to run: tender vouch ${requester} --as ${bidder.metadata.name}`,
    },

  ({ sharesKernel, vm, bidder: { spec }, requester }) =>
    sharesKernel &&
    vm.flavor === 'node' &&
    requester !== spec.operator && {
      reason: 'OperatorOnly',
      message: "rents Kubernetes nodes to its operator alone, since they have root's power over its host",
      next: 'Run a bidder of your own, as root.',
    },

  ({ sharesKernel, bidder: { spec }, requester }) =>
    sharesKernel &&
    spec.sharedKernel === 'Operator' &&
    requester !== spec.operator && {
      reason: 'OperatorOnly',
      message: "has only guests that share the host's kernel, and rents those to its operator alone",
      next: 'Rent from another bidder, or ask its operator to set spec.sharedKernel to Trusted.',
    },

  ({ vm: { kind = 'vm', image, nestedVirt, flavor, user_data = '' }, flavors }, { mem, disk }) => {
    const lack =
      (kind !== 'vm' && 'sells only the compute kind "vm"') ||
      (image && 'boots only its own images') ||
      (nestedVirt && 'has no nested virtualisation') ||
      (flavor !== undefined && !flavors.includes(flavor) && lackOfFlavor(flavor)) ||
      (user_data.length > MAX_USER_DATA && 'takes at most 256 KiB of user data') ||
      (Number.isNaN(mem + disk) && 'cannot read the sizes that were asked for');
    return (
      lack && {
        reason: 'Unsupported',
        message: lack,
        next: 'Change the request, or rent from another bidder.',
      }
    );
  },

  ({ vm: { expiresAt }, now }) =>
    expiresAt !== undefined &&
    !(Date.parse(expiresAt) > now) && {
      reason: 'Expired',
      message: 'found the request already past its expiry',
      next: 'Ask for a longer --ttl, and check both clocks.',
    },

  ({ capacity }) =>
    capacity.closed && { reason: 'Draining', message: 'is closing down', next: 'Rent from another bidder.' },

  ({ hostFault }) =>
    hostFault && {
      reason: 'HostUnfit',
      message: `cannot start guests: ${hostFault.detail}`,
      next: hostFault.fix,
    },

  ({ capacity }, size) => {
    const limit = capacity.exceeded(size);
    return limit && { reason: 'TooLarge', message: `offers at most ${limit}` };
  },

  ({ capacity, name }, size) => {
    const shortage = capacity.shortage(name, size);
    return shortage && { reason: 'Full', message: shortage };
  },
];

/** Why the bidder will not serve the request, if it will not. Asked before the bid, and again before the receipt. */
export function objection(situation: Situation): Explanation | undefined {
  const size = requestedSize(situation.vm);
  for (const check of CHECKS) {
    const found = check(situation, size);
    if (found) return found;
  }
  return undefined;
}

import { MINUTE, SECOND } from '../host/clock.ts';
import type { Explanation } from '../kinds/fields.ts';
import { DEFAULT_WORKSPACE } from '../kinds/names.ts';
import { bytesOf, MiB, type Size } from '../kinds/quantity.ts';
import { tooLong } from '../market/offering-fit.ts';
import type { Verdict } from '../market/policies.ts';
import { DEFAULT_LIFETIME } from '../market/shapes.ts';
import { howToVouch } from '../market/vouch.ts';
import { type Capacity, requestedSize } from './capacity.ts';
import { type Candidate, place, type Placement, type Request, unsupported } from './placement.ts';

/** All that a bidder knows when it decides on a request. */
export interface Situation extends Request {
  /** The name of the Bid. */
  name: string;
  policy: Verdict;
  /** The backends on sale, in order. */
  candidates: Candidate[];
  capacity: Capacity;
  /** In bytes. */
  freeDisk: number;
  now: number;
}

type Check = (situation: Situation, size: Size) => Explanation | undefined | false | '';

const MAX_USER_DATA = 2 ** 18;
/** An expiry is by the requester's clock. One that is no further than this past our limit is cut to it, and not refused. */
const CLOCK_SLACK = MINUTE;
export const DISK_RESERVE = '512M';
/** Disks are sparse, so only this part of one has to be free when it is sold. */
const DISK_PART = 1 / 50;

/** A message follows the bidder's DID. Trust comes first, so that a stranger learns nothing about the host. */
const OF_THE_REQUEST: Check[] = [
  distrust,

  ({ vm: { image, nestedVirt, user_data = '' } }, { mem, disk }) => {
    const lack =
      (image && 'boots only its own images') ||
      (nestedVirt && 'has no nested virtualisation') ||
      (user_data.length > MAX_USER_DATA && 'takes at most 256 KiB of user data') ||
      (Number.isNaN(mem + disk) && 'cannot read the sizes that were asked for');
    return lack && unsupported(lack);
  },

  ({ vm: { expiresAt }, now }) =>
    expiresAt !== undefined &&
    !(Date.parse(expiresAt) > now) && {
      reason: 'Expired',
      message: 'found the request already past its expiry',
      next: 'Ask for a longer --ttl, and check both clocks.',
    },

  ({ capacity }) =>
    capacity.closed && {
      reason: 'Draining',
      message: 'is draining, and sells nothing new',
      next: 'Rent from another bidder.',
    },

  ({ capacity, vm: { expiresAt }, now }) => {
    const { maxLifetimeSeconds: longest = Infinity } = capacity.limits;
    return (
      expiresAt !== undefined &&
      Date.parse(expiresAt) > now + longest * SECOND + CLOCK_SLACK &&
      tooLong(longest)
    );
  },
];

const OF_THE_ROOM: Check[] = [
  ({ capacity }, size) => {
    const limit = capacity.exceeded(size);
    return limit && { reason: 'TooLarge', message: `offers at most ${limit}` };
  },

  (situation, size) => {
    const cap = situation.capacity.overCap(situation.name, size, rentersOf(situation));
    return cap && { reason: 'OverCap', message: cap };
  },

  ({ capacity, name }, size) => {
    const shortage = capacity.shortage(name, size);
    return shortage && { reason: 'Full', message: shortage };
  },

  ({ bidder: { spec }, freeDisk }, { disk }) => {
    const needed = bytesOf(spec.diskReserve ?? DISK_RESERVE) + disk * DISK_PART;
    return (
      freeDisk < needed && {
        reason: 'Full',
        message: `has ${Math.floor(freeDisk / MiB)}M of disk free, and needs ${Math.ceil(needed / MiB)}M for this`,
        next: 'Ask for a smaller --disk, or free some space on its host: release machines, or run "tender prune".',
      }
    );
  },
];

/** Where the bidder will serve the request, or why it will not. Asked before the bid, and again before the receipt. */
export function verdictOn(situation: Situation): Placement | Explanation {
  const placed = objection(OF_THE_REQUEST, situation) ?? place(situation, situation.candidates);
  return 'reason' in placed ? placed : (objection(OF_THE_ROOM, situation) ?? placed);
}

/** The requester, and then those for whom it acts. */
export function rentersOf({ requester, policy }: Situation): string[] {
  return [requester, ...((policy.allowed && policy.operators) || [])];
}

/** When a machine that is sold now is ended. */
export function expiryOf({ vm: { expiresAt }, capacity, now }: Situation): number {
  const { maxLifetimeSeconds = Infinity } = capacity.limits;
  return Math.min(
    expiresAt ? Date.parse(expiresAt) : now + DEFAULT_LIFETIME,
    now + maxLifetimeSeconds * SECOND,
  );
}

function distrust({ policy, bidder: { metadata, spec }, requester }: Situation): Explanation | undefined {
  if (policy.allowed) return undefined;
  if (policy.failure)
    return { reason: 'TrustUnknown', message: `cannot tell whether to trust you: ${policy.reason}` };
  const { missingVouches } = policy;
  if (!missingVouches) return { reason: 'Untrusted', message: `refuses by its policy: ${policy.reason}` };
  const lacks = missingVouches.map(({ voucher }) =>
    voucher === requester ? 'wants a vouch from you' : `has not vouched for ${requester}`,
  );
  const isOwnOperator = missingVouches.some(
    ({ voucher }) => voucher !== requester && voucher === spec.operator,
  );
  // Only a DID finds a bidder from any workspace.
  const name = metadata.namespace === DEFAULT_WORKSPACE ? metadata.name : undefined;
  return {
    reason: 'Untrusted',
    message: lacks.join(', and '),
    next: howToVouch(missingVouches, requester, isOwnOperator ? false : name),
  };
}

function objection(checks: Check[], situation: Situation): Explanation | undefined {
  const size = requestedSize(situation.vm);
  for (const check of checks) {
    const found = check(situation, size);
    if (found) return found;
  }
  return undefined;
}

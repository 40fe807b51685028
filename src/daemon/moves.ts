import { isDeepStrictEqual } from 'node:util';
import { TenderError } from '../host/errors.ts';
import type { Membership } from '../kinds/membership.ts';
import { type Profile, profilesMeant } from '../kinds/names.ts';
import { parsePorts } from '../kinds/quantity.ts';
import { type MarketSettings, placeSettings, saleSettings } from '../kinds/settings.ts';
import { type BoundPlace, seatOf, type Standing } from './market-file.ts';
import { isReachable } from './outside-market.ts';
import { changedPlace } from './place.ts';

// What `tender up`, `join` and `login` do to a home's standing. Nothing here has an effect.

/** The profiles that a request leads to. Who runs a market and has joined no other stays in that one. */
export function profilesAfter({ profiles, joined, hosted }: Standing, given = profiles): Profile[] {
  const asked = profilesMeant(given, profiles);
  const staysHome = !asked.includes('local') && !joined && hosted;
  return [...new Set<Profile>([...(staysHome ? ['network' as const] : []), ...asked])];
}

/** A daemon applies what is sold when it starts. Applying the same again would undo a flag that was given since. */
export function unapplied(configured: MarketSettings, applied: MarketSettings): MarketSettings {
  return Object.fromEntries(
    Object.entries(configured).filter(
      ([name, value]) =>
        name in placeSettings.shape || !isDeepStrictEqual(value, applied[name as keyof MarketSettings]),
    ),
  );
}

/** Refuses a flag that would do nothing. */
export function checkFlags(profiles: Profile[], settings: MarketSettings): void {
  const isGiven = (name: string) => settings[name as keyof MarketSettings] !== undefined;
  const refuse = (name: string | undefined, why: string, next: string) => {
    const flag = name?.replace(/[A-Z]/g, '-$&').toLowerCase();
    if (flag) throw new TenderError('Invalid', `--${flag} ${why}`, { next });
  };
  if (profiles.includes('local')) {
    const name = Object.keys(placeSettings.shape).find(isGiven);
    return refuse(name, 'is for an outside market', 'Add --profile network, bidder or requester.');
  }
  refuse(['bidders'].find(isGiven), 'is for the local market', 'Leave it out, or add --profile local.');
  if (!profiles.includes('network'))
    refuse(['ingressPorts', 'move'].find(isGiven), 'is for a home that runs a market', 'Leave it out.');
  if (!profiles.includes('bidder')) {
    const name = Object.keys(saleSettings.shape).find(isGiven);
    refuse(name, 'is for a home that sells', `Add --profile ${[...profiles, 'bidder'].join(',')}`);
  }
}

/** The standing in the market that was joined, or in `membership` if that is given. */
export function asMember(
  now: Standing,
  profiles: Profile[],
  settings: MarketSettings,
  membership: Membership | undefined = now.joined?.membership,
): Standing {
  if (!membership) {
    throw new TenderError('NoMarket', `the profile "${profiles[0]}" needs a market and an account there`, {
      next: 'With an invitation: tender join CODE. With an atproto account: tender login HANDLE. To run a market: tender up --profile network,bidder',
    });
  }
  // How a host is reached in one market says nothing of another.
  const earlier = now.joined?.membership.plcUrl === membership.plcUrl ? now.joined.place : {};
  const joined = { membership, place: changedPlace(earlier, settings) };
  if (profiles.includes('bidder') && !isReachable(joined, 'bidder')) {
    throw new TenderError('Invalid', 'renters could not reach this bidder, as its market has no ingress', {
      next: 'Add --address HOST if this host is reachable itself, or else --ingress URL.',
    });
  }
  return { ...now, profiles, joined };
}

/** The part of a place that others have stored, in signed records or in their memberships. */
function published({
  address,
  ports = {},
  urls = {},
  ingress,
  ingressPorts,
  ingressDomain,
  tls,
}: BoundPlace) {
  return { address, ports, urls, ingress, ingressPorts, ingressDomain, hasTls: tls !== undefined };
}

export function isSamePlace(one: BoundPlace, other: BoundPlace): boolean {
  return isDeepStrictEqual(published(one), published(other));
}

/** Whether the contracts that were made under one standing can go on under the other. */
export function isSameSeat(from: Standing, to: Standing): boolean {
  const [one, other] = [seatOf(from), seatOf(to)];
  if (!one || !other) return one === other;
  const isSame = (field: keyof Membership) => one.membership[field] === other.membership[field];
  return isSame('did') && isSame('ingressUrl') && isSamePlace(one.place, other.place);
}

/** Members hold the addresses of a network's servers and its authority, and would not find it again. */
export function checkStaysPut({ hosted }: Standing, place: BoundPlace): void {
  if (!hosted) return;
  const { plcUrl, pdsUrl, relayUrls, ingressUrl } = hosted.membership;
  const servers = { plc: plcUrl, pds: pdsUrl, relay: relayUrls[0], ingress: ingressUrl };
  const moved = (Object.entries(servers) as [keyof typeof servers, string | undefined][]).find(
    ([service, url]) =>
      url &&
      (place.urls?.[service] !== hosted.place.urls?.[service] ||
        (!place.urls?.[service] && (place.ports?.[service] ?? portOf(url)) !== portOf(url))),
  );
  const change =
    (place.address !== hosted.place.address && `the address ${hosted.place.address}, not ${place.address}`) ||
    (moved && `its ${moved[0]} at ${moved[1]}`) ||
    (!place.tls !== !hosted.place.tls && `its ${place.tls ? 'own authority' : "operator's certificate"}`);
  if (!change) return checkKeepsNames(hosted.place, place);
  throw new TenderError('Conflict', `this market's members know it by ${change}`, {
    next: 'Keep that as it was. Or add --move, after which every member needs a new invitation.',
  });
}

/** The signed records of members' machines name the addresses that the ingress gave them. */
function checkKeepsNames(before: BoundPlace, after: BoundPlace): void {
  const [had, has] = [before, after].map(({ ingressPorts = '' }) => parsePorts(ingressPorts));
  const keepsPorts = !had || !has || (has.from <= had.from && had.to <= has.to);
  if (before.ingressDomain === after.ingressDomain && (after.ingressDomain || keepsPorts)) return;
  const where = before.ingressDomain
    ? `under ${before.ingressDomain}`
    : `at the ports ${before.ingressPorts}`;
  const then = after.ingressDomain
    ? 'every member needs a new invitation'
    : 'ssh to the machines that they hold now may stop';
  throw new TenderError('Conflict', `this market's members are reached ${where}`, {
    next: `Keep that as it was. Or add --move, after which ${then}.`,
  });
}

function portOf(url: string): number {
  return Number(new URL(url).port || 443);
}

import { is } from '@atcute/lexicons/validations';
import { parseAtUri } from '../atproto/records.ts';
import { timestamp } from '../host/clock.ts';
import { ComFedproxyRbac } from './generated/index.ts';
import { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import { read } from './read.ts';
import { invalid } from './refs.ts';
import type { Bid, Fields } from './shapes.ts';
import { rbacUri } from './uris.ts';

export type WifConfig = Fields<typeof NSID.wifConfig>;

/** A requester's leave for one guest to have tokens for one audience, and the record that says so. */
export interface Grant {
  uri: string;
  issuer: string;
  subject: string;
  audience: string;
  /** The requester's tunnel. With this, the secrets are given out there and nowhere else. */
  tunnel?: string;
}

/** Who would vouch for a bid's guest, and whether its bidder can call for secrets inside a tunnel. */
export interface Issuer {
  uri: string;
  tunnels: boolean;
}

/** The port to ask for in a requester's tunnel. It speaks HTTP. */
export const SECRETS_PORT = 80;

/** On a requester's origin. The name of its contract follows. */
export const SECRETS_PATH = `/xrpc/${NSID.getSecrets}/`;

/** Paths on the bidder's guest-facing origin. */
export const IDENTITY_ROUTES = {
  issuer: '/v1/identity/oidc',
  keys: '/v1/identity/oidc/.well-known/keys',
  token: '/v1/identity/oidc/token',
} as const;

export const GUEST_EVENTS_ROUTE = '/v1/events';

/** Where software in a guest looks for its contract, its session token, that origin and the bidder's scripts. */
export const GUEST_FILES = {
  accept: '/root/secrets/publicdomainrelay.com/market/accept.json',
  token: '/root/secrets/openbao/token',
  url: '/root/secrets/digitalocean.com/serviceaccount/base_url',
  login: '/usr/local/bin/guest-login.sh',
  send: '/usr/local/bin/send-onnetwork.sh',
  /** The guest writes its untagged address here. */
  address: '/run/guest-fqdn',
} as const;

/** Begins a command that is for the guests of other implementations. A Tender bidder may leave it out. */
export const UNLESS_TENDER = 'command -v tender-guest >/dev/null || ';

export function issuerUri(origin: string): string {
  return origin + IDENTITY_ROUTES.issuer;
}

export function keysUri(issuer: string): string {
  return `${issuer.replace(/\/$/, '')}/.well-known/keys`;
}

/** Throws `InvalidRecord` if the bid names none. */
export async function issuerOf(party: Party, bid: Bid): Promise<Issuer> {
  const { config } = bid.value;
  const wif = config && (await read(party, NSID.wifConfig, config)).value;
  if (!wif?.issuer_uri) throw invalid(bid, 'offers no workload identity, which secrets need');
  return { uri: wif.issuer_uri, tunnels: wif.secretsTunnel === true };
}

export function wifConfig(bidder: string, origin: string): WifConfig {
  return {
    issuer_uri: issuerUri(origin),
    actx: tail(bidder),
    subject: 'actx:{actx}:plc:{did-plc-key}:role:{role}',
    to_issue: 'openbao-identity-oidc',
    url_route: IDENTITY_ROUTES.token,
    accept_path: GUEST_FILES.accept,
    token_path: GUEST_FILES.token,
    url_path: GUEST_FILES.url,
    secretsTunnel: true,
  };
}

export function guestSubject({
  bidder,
  requester,
  role,
}: {
  bidder: string;
  requester: string;
  role: string;
}): string {
  return `actx:${tail(bidder)}:plc:${tail(requester)}:role:${role}`;
}

/** The audience that every guest may have without a grant. `guest` is the bidder's name for it. */
export function guestAudience(guest: string): string {
  return `api://guest-kcp?actx=${guest}`;
}

/** It names the contract, because guests of one role at one bidder all have the same subject. */
export function secretsAudience(requester: string, contractUid: string): string {
  return `api://ATProto?actx=${requester}/${contractUid}`;
}

export function publishGrant(party: Party, { uri, issuer, subject, audience, tunnel }: Grant): Promise<void> {
  const definition = { iss: issuer, aud: audience, sub: subject, policies: [] };
  return party.account.put(NSID.rbac, parseAtUri(uri).rkey, {
    $type: NSID.rbac,
    roles: { secrets: { role_name: 'secrets', definition } },
    policies: {},
    ...(tunnel && { secretsTunnel: tunnel }),
    createdAt: timestamp(party.clock.now()),
  });
}

/** The record key of the accept that a grant is for. Undefined for any record but one like `publishGrant`'s. */
export function acceptKeyOfGrant({
  uri,
  value,
}: {
  uri: string;
  value: Record<string, unknown>;
}): string | undefined {
  const isOurs = Object.keys(value.roles ?? {}).join() === 'secrets';
  return isOurs ? /^node\.([a-z2-7]{13})$/.exec(parseAtUri(uri).rkey)?.[1] : undefined;
}

export function revokeGrant(party: Party, { uri }: Pick<Grant, 'uri'>): Promise<void> {
  return party.account.remove(NSID.rbac, parseAtUri(uri).rkey, 'release');
}

/** What the author of `accept` allows its guest at this moment. A malformed grant allows no audience. */
export async function readGrant(
  { repos }: Pick<Party, 'repos'>,
  accept: { uri: string },
  { subject, issuer }: { subject: string; issuer: string },
): Promise<{ audiences: string[]; tunnel?: string }> {
  const { roles, secretsTunnel } = (await repos.get(rbacUri(accept)))?.value ?? {};
  const audiences = Object.values(roles ?? {})
    .flatMap((role) => (is(ComFedproxyRbac.roleSchema, role) ? [role.definition] : []))
    .filter(({ sub, iss }) => sub === subject && (!iss || iss === issuer))
    .map(({ aud }) => aud);
  return { audiences, tunnel: typeof secretsTunnel === 'string' ? secretsTunnel : undefined };
}

function tail(did: string): string {
  return did.slice(did.lastIndexOf(':') + 1);
}

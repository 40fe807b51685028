import { is } from '@atcute/lexicons/validations';
import { ComFedproxyRbac } from './generated/index.ts';
import type { NSID } from './nsid.ts';
import type { Party } from './party.ts';
import type { Fields } from './shapes.ts';
import { rbacUri } from './uris.ts';

export type WifConfig = Fields<typeof NSID.wifConfig>;

/** Paths on the bidder's guest-facing origin. */
export const IDENTITY_ROUTES = {
  issuer: '/v1/identity/oidc',
  keys: '/v1/identity/oidc/.well-known/keys',
  token: '/v1/identity/oidc/token',
} as const;

/** Where software in a guest looks for its contract, its session token and that origin. */
export const GUEST_FILES = {
  accept: '/root/secrets/publicdomainrelay.com/market/accept.json',
  token: '/root/secrets/openbao/token',
  url: '/root/secrets/digitalocean.com/serviceaccount/base_url',
} as const;

export function issuerUri(origin: string): string {
  return origin + IDENTITY_ROUTES.issuer;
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

/** The audiences that the author of `accept` allows its guest at this moment. A malformed grant allows none. */
export async function grantedAudiences(
  { repos }: Pick<Party, 'repos'>,
  accept: { uri: string },
  { subject, issuer }: { subject: string; issuer: string },
): Promise<string[]> {
  const roles = (await repos.get(rbacUri(accept)))?.value.roles;
  return Object.values(roles ?? {})
    .flatMap((role) => (is(ComFedproxyRbac.roleSchema, role) ? [role.definition] : []))
    .filter(({ sub, iss }) => sub === subject && (!iss || iss === issuer))
    .map(({ aud }) => aud);
}

function tail(did: string): string {
  return did.slice(did.lastIndexOf(':') + 1);
}

import { TenderError } from '../../host/errors.ts';
import { shortHash } from '../../host/hash.ts';
import type { Exposed } from '../../kinds/address.ts';
import type { GatewayAPI } from '../../kinds/gateway.ts';
import type { Metadata } from '../../kinds/kind.ts';

/** Where a name under `localhost` leads, with no certificate that would have to cover it. */
const LOCAL = /^http:\/\/(localhost|127\.0\.0\.1|\[::1\])(:\d+)?$/;

const HASH_DIGITS = 24;
const LONGEST_WORDS = 63 - HASH_DIGITS - 1;

/**
 * The first label of an address, such as `dev-8080-5c1f…`. The store picks an object's UID, so nobody can make an
 * object that has another's address, or work an address out from a name.
 */
export function labelOf({ namespace, uid }: Metadata, { target, service, port }: Exposed): string {
  const words = (service ?? target).replace(/[^a-z0-9]+/g, '-').slice(0, LONGEST_WORDS - 6);
  const hash = shortHash(JSON.stringify([namespace, uid, target, service, port]), HASH_DIGITS);
  return `${words.replace(/-$/, '')}-${port}-${hash}`;
}

/** What a gateway's addresses end in: its scheme and port, with the domain as the host. */
export function baseOf({ url, object }: { url: string; object: GatewayAPI }): URL | undefined {
  const base = new URL(url);
  const domain = object.spec.exposeDomain ?? (LOCAL.test(url) ? 'localhost' : undefined);
  if (!domain) return undefined;
  base.hostname = domain;
  return base;
}

export function urlOf(base: URL, label: string): string {
  return `${base.protocol}//${label}.${base.host}`;
}

/** What a Host header has in front of the domain, if it is under that. */
export function labelIn(base: URL, host = ''): string | undefined {
  const name = host.toLowerCase().replace(/\.?(:\d*)?$/, '');
  return name.endsWith(`.${base.hostname}`) ? name.slice(0, -base.hostname.length - 1) : undefined;
}

export function noDomain(): TenderError {
  return new TenderError('NoGateway', 'the gateway has no domain to make addresses under', {
    next: 'Its operator can point *.DOMAIN at it, and set spec.exposeDomain of the GatewayAPI to DOMAIN.',
  });
}

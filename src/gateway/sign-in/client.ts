import { isIP } from 'node:net';
import type { OAuthClient } from '../../atproto/session/credential.ts';
import { OAUTH_SCOPES } from '../../market/scopes.ts';

export const CALLBACK_PATH = '/auth/callback';
/** Authorization servers show a client at this path by its host name alone. */
export const METADATA_PATH = '/oauth-client-metadata.json';

/** How a gateway at `url` is known to authorization servers. Undefined if it cannot be: they take a domain name or loopback. */
export function clientAt(url: string): Omit<OAuthClient, 'scope'> | undefined {
  const { protocol, hostname } = new URL(url);
  const redirectUri = url + CALLBACK_PATH;
  if (protocol === 'http:')
    return hostname === '127.0.0.1' || hostname === '[::1]' ? { redirectUri } : undefined;
  const isDomain = hostname.includes('.') && !isIP(hostname);
  return isDomain ? { redirectUri, id: url + METADATA_PATH } : undefined;
}

export function clientMetadata(url: string): object {
  return {
    client_id: url + METADATA_PATH,
    client_name: `Tender at ${new URL(url).host}`,
    client_uri: url,
    redirect_uris: [url + CALLBACK_PATH],
    // A request may ask only for scopes that are listed here.
    scope: [...new Set(OAUTH_SCOPES.flatMap((scope) => scope.split(' ')))].join(' '),
    application_type: 'web',
    response_types: ['code'],
    grant_types: ['authorization_code', 'refresh_token'],
    token_endpoint_auth_method: 'none',
    dpop_bound_access_tokens: true,
  };
}

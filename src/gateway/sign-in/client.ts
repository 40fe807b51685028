import { isIP } from 'node:net';
import {
  buildClientMetadata,
  type ClientAssertionPrivateJwk,
  generateClientAssertionKey,
  Keyset,
} from '@atcute/oauth-node-client';
import type { OAuthClient } from '../../atproto/session/credential.ts';
import { OAUTH_SCOPES } from '../../market/scopes.ts';
import type { Gateway } from '../context.ts';

export const CALLBACK_PATH = '/auth/callback';
/** Authorization servers show a client at this path by its host name alone. */
export const METADATA_PATH = '/oauth-client-metadata.json';

/**
 * How a gateway is known to authorization servers, and the metadata that they fetch. Undefined if it cannot be, as
 * they take only a domain name or loopback. With a name it has a key too, which makes a sign-in last years, not weeks.
 */
export async function oauthClientOf({
  url,
  vault,
  object,
}: Gateway): Promise<{ client: Omit<OAuthClient, 'scope'>; metadata?: object } | undefined> {
  const { protocol, hostname, host } = new URL(url);
  const redirectUri = url + CALLBACK_PATH;
  if (protocol === 'http:')
    return ['127.0.0.1', '[::1]'].includes(hostname) ? { client: { redirectUri } } : undefined;
  if (!hostname.includes('.') || isIP(hostname) || /\.(test|local|localhost|invalid|example)$/.test(hostname))
    return undefined;

  const stored = await vault
    .workspace(object.metadata.namespace)
    .ensure({ path: `gateway/${object.metadata.name}/oauth-key` }, async () =>
      JSON.stringify(await generateClientAssertionKey('gateway')),
    );
  const key = JSON.parse(stored) as ClientAssertionPrivateJwk;
  const id = url + METADATA_PATH;
  const facts = {
    client_id: id,
    client_name: `Tender at ${host}`,
    client_uri: url,
    redirect_uris: [redirectUri],
    // A request may ask only for scopes that are listed here.
    scope: [...new Set(OAUTH_SCOPES.flatMap((scope) => scope.split(' ')))],
  };
  return {
    client: { redirectUri, confidential: { id, key: { ...key } } },
    metadata: buildClientMetadata(facts, new Keyset([key])),
  };
}

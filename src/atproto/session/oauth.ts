import { createDpopProofSigner, type DpopPrivateJwk, sha256Base64Url } from '@atcute/oauth-crypto';
import {
  type ClientAssertionPrivateJwk,
  MemoryStore,
  OAuthCallbackError,
  OAuthClient,
  OAuthResolverError,
  OAuthResponseError,
  type OAuthClientOptions,
  type StoredSession,
  TokenRefreshError,
} from '@atcute/oauth-node-client';
import { messageOf, TenderError } from '../../host/errors.ts';
import { peerText } from '../../host/printable.ts';
import type { Http, HttpReply, HttpRequest } from '../../net/http.ts';
import { type OAuthCredential, refused } from './credential.ts';

// Load this lazily. The library only makes the exchanges: when to renew, and what to store, is for `Session` to say.

type Did = StoredSession['tokenSet']['sub'];
type Identity = Awaited<ReturnType<OAuthClientOptions['actorResolver']['resolve']>>;

export interface Subject {
  did: string;
  handle?: string;
  pdsUrl: string;
}

export interface Authorization {
  /** Where the person approves it. */
  url: string;
  state: string;
  /** Takes the query of the redirect. */
  finish(params: URLSearchParams): Promise<OAuthCredential>;
}

/** Pushes a request for the first of `scopes` that the server knows. Throws `NoOAuth` if it has no OAuth. */
export async function authorize(
  http: Http,
  subject: Subject,
  as: Omit<OAuthCredential['client'], 'scope'>,
  [scope = 'atproto', ...broader]: readonly string[],
): Promise<Authorization> {
  const { client, current } = open(http, subject, { ...as, scope });
  try {
    const target = { type: 'account', identifier: subject.did as Did } as const;
    const { url, stateId } = await client.authorize({ target });
    async function finish(params: URLSearchParams) {
      await client.callback(params).catch((error: unknown) => Promise.reject(explained(error)));
      return current() as OAuthCredential;
    }
    return { url: url.href, state: stateId, finish };
  } catch (error) {
    const isUnknownScope = error instanceof OAuthResponseError && /^invalid_(scope|client)/.test(error.error);
    if (isUnknownScope && broader.length > 0) return authorize(http, subject, as, broader);
    throw explained(error);
  }
}

export async function renewByOAuth(
  http: Http,
  subject: Subject,
  before: OAuthCredential,
): Promise<OAuthCredential> {
  const { client, current } = open(http, subject, before.client, before);
  try {
    await client.restore(subject.did as Did, { refresh: true });
  } catch (error) {
    if (error instanceof TokenRefreshError) throw refused(peerText(error.message));
    // It makes another request after the exchange, whose failure must not cost us the only valid token.
    if ((current() ?? before).tokens.access === before.tokens.access) throw explained(error);
  }
  return current() as OAuthCredential;
}

export async function revokeByOAuth(
  http: Http,
  subject: Subject,
  credential: OAuthCredential,
): Promise<void> {
  // The library hides whether it worked. It revokes the access token, which a server may have forgotten by now.
  let last: HttpReply | undefined;
  const watched: Http = {
    ...http,
    async request(url, request) {
      last = undefined;
      return (last = await http.request(url, request));
    },
  };
  const { access, refresh = access } = credential.tokens;
  const { client } = open(watched, subject, credential.client, {
    ...credential,
    tokens: { access: refresh },
  });
  await client.revoke(subject.did as Did).catch((error: unknown) => Promise.reject(explained(error)));
  if (last?.status !== 200) throw new TenderError('OAuthFailed', `${credential.issuer} did not confirm it`);
}

/** Sends requests with proof of the credential's key, and learns the server's nonce as it changes. */
export function dpopSender(): (
  http: Http,
  url: string,
  request: HttpRequest,
  as: OAuthCredential,
) => Promise<HttpReply> {
  let nonce: string | undefined;
  return async (http, url, request, { dpopKey, tokens }) => {
    const sign = createDpopProofSigner(dpopKey as unknown as DpopPrivateJwk);
    const hash = await sha256Base64Url(tokens.access);
    async function send() {
      const dpop = await sign(request.method ?? 'GET', url.replace(/\?.*/, ''), nonce, hash);
      const headers = { ...request.headers, authorization: `DPoP ${tokens.access}`, dpop };
      const reply = await http.request(url, { ...request, headers });
      nonce = reply.headers['dpop-nonce']?.toString() ?? nonce;
      return reply;
    }
    const reply = await send();
    return reply.headers['www-authenticate']?.includes('use_dpop_nonce') ? send() : reply;
  };
}

function open(http: Http, subject: Subject, id: OAuthCredential['client'], credential?: OAuthCredential) {
  const did = subject.did as Did;
  const sessions = new Map<Did, StoredSession>(credential && [[did, sessionOf(subject, credential)]]);
  const identity = { did, handle: subject.handle ?? 'handle.invalid', pds: subject.pdsUrl } as Identity;
  const client = new OAuthClient({
    ...introduction(id),
    actorResolver: { resolve: async () => identity },
    fetch: fetchThrough(http),
    stores: {
      states: new MemoryStore(),
      // The library's own have timers, which keep a command from exiting for a minute.
      asMetadata: new MemoryStore(),
      prMetadata: new MemoryStore(),
      dpopNonces: new MemoryStore(),
      sessions: {
        get: (key) => sessions.get(key),
        set: (key, session) => void sessions.set(key, session),
        delete: (key) => void sessions.delete(key),
        clear: () => sessions.clear(),
      },
    },
  });
  function current(): OAuthCredential | undefined {
    const session = sessions.get(did);
    if (!session) return undefined;
    const { iss: issuer, scope, access_token: access, refresh_token: refresh } = session.tokenSet;
    const dpopKey = { ...session.dpopKey };
    return { version: 1, method: 'oauth', client: id, issuer, scope, dpopKey, tokens: { access, refresh } };
  }
  return { client, current };
}

function introduction({ redirectUri, scope, confidential }: OAuthCredential['client']) {
  const metadata = { redirect_uris: [redirectUri], scope };
  if (!confidential) return { metadata };
  const keyset = [confidential.key as unknown as ClientAssertionPrivateJwk];
  return { metadata: { ...metadata, client_id: confidential.id }, keyset };
}

function sessionOf(
  { did, pdsUrl }: Subject,
  { client, dpopKey, issuer, scope, tokens }: OAuthCredential,
): StoredSession {
  const kid = client.confidential?.key.kid;
  return {
    dpopKey: dpopKey as unknown as DpopPrivateJwk,
    authMethod: kid ? { method: 'private_key_jwt', kid } : { method: 'none' },
    tokenSet: {
      iss: issuer,
      sub: did as Did,
      aud: pdsUrl,
      scope: scope as StoredSession['tokenSet']['scope'],
      token_type: 'DPoP',
      access_token: tokens.access,
      refresh_token: tokens.refresh,
    },
  };
}

function fetchThrough(http: Http): typeof fetch {
  return async (input, init) => {
    const request = new Request(input, init);
    const { status, headers, body } = await http.request(request.url, {
      method: request.method,
      headers: Object.fromEntries(request.headers),
      body: request.body ? await request.text() : undefined,
    });
    const pairs = Object.entries(headers).map(([name, value]): [string, string] => [name, String(value)]);
    return new Response(body.length > 0 ? body : null, { status, headers: pairs });
  };
}

/** The library wraps our own errors, which say more than its do. */
function explained(error: unknown): TenderError {
  let root = error;
  while (!(root instanceof TenderError) && root instanceof Error && root.cause) root = root.cause;
  if (root instanceof TenderError) return root;
  if (error instanceof OAuthCallbackError && error.error === 'access_denied')
    return new TenderError('Denied', 'the sign-in was denied in the browser');
  const reason = error instanceof OAuthResolverError ? 'NoOAuth' : 'OAuthFailed';
  return new TenderError(reason, `OAuth failed: ${peerText(messageOf(root))}`, { cause: error });
}

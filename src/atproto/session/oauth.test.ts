import { expect, test } from 'vitest';
import { authorize } from './oauth.ts';

const issuer = 'https://pds.test';
const subject = { did: 'did:web:me.test', pdsUrl: issuer };
const SCOPES = ['atproto repo:com.example.note', 'atproto transition:generic'];

const DOCUMENTS = {
  '/.well-known/oauth-protected-resource': { resource: issuer, authorization_servers: [issuer] },
  '/.well-known/oauth-authorization-server': {
    issuer,
    authorization_endpoint: `${issuer}/authorize`,
    token_endpoint: `${issuer}/token`,
    pushed_authorization_request_endpoint: `${issuer}/par`,
    client_id_metadata_document_supported: true,
  },
};

function serverKnowing(scopes, documents = DOCUMENTS) {
  const answer = (status, body) => ({
    status,
    headers: { 'content-type': 'application/json' },
    body: Buffer.from(JSON.stringify(body)),
  });
  return {
    async request(url, { body }) {
      const { pathname } = new URL(url);
      if (pathname !== '/par') return answer(documents[pathname] ? 200 : 404, documents[pathname] ?? {});
      return scopes.includes(new URLSearchParams(body).get('scope'))
        ? answer(201, { request_uri: 'urn:request', expires_in: 60 })
        : answer(400, { error: 'invalid_scope' });
    },
  };
}

async function scopeAskedOf(server) {
  const { url } = await authorize(server, subject, { redirectUri: 'http://127.0.0.1:1/callback' }, SCOPES);
  return new URL(new URL(url).searchParams.get('client_id')).searchParams.get('scope');
}

test('the narrowest scope that a server knows is asked for', async () => {
  expect(await scopeAskedOf(serverKnowing(SCOPES))).toBe(SCOPES[0]);
  expect(await scopeAskedOf(serverKnowing([SCOPES[1]]))).toBe(SCOPES[1]);
  await expect(scopeAskedOf(serverKnowing([]))).rejects.toMatchObject({ reason: 'OAuthFailed' });
  await expect(scopeAskedOf(serverKnowing(SCOPES, {}))).rejects.toMatchObject({ reason: 'NoOAuth' });
});

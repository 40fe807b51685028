import type { JSONWebKeySet } from 'jose';
import { JOSEError } from 'jose/errors';
import { createLocalJWKSet } from 'jose/jwks/local';
import { jwtVerify } from 'jose/jwt/verify';
import { parseJson } from '../atproto/json.ts';
import { bodyOf, XrpcError } from '../atproto/xrpc.ts';
import { messageOf } from '../host/errors.ts';
import type { Party } from './party.ts';
import { type Grant, keysUri } from './workload-identity.ts';

const MAX_TOKEN_BYTES = 8192;
const MAX_KEYS_BYTES = 64 * 1024;
const LEEWAY_SECONDS = 5;

/** Resolves if the bearer is the guest that `grant` names. Throws 401 if it is not, and 503 if we cannot tell. */
export async function verifyGuestToken(
  party: Pick<Party, 'http' | 'clock'>,
  authorization: string | undefined,
  { issuer, subject, audience }: Grant,
): Promise<void> {
  const token = /^Bearer (\S+)$/i.exec(authorization ?? '')?.[1];
  if (!token) throw new XrpcError(401, 'AuthenticationRequired', 'a bearer token is needed');
  if (token.length > MAX_TOKEN_BYTES) throw invalidToken('it is too long');
  const { payload } = await jwtVerify(token, async (header) => (await keysOf(party, issuer))(header), {
    algorithms: ['RS256', 'PS256', 'ES256'],
    issuer,
    audience,
    requiredClaims: ['exp'],
    clockTolerance: LEEWAY_SECONDS,
    currentDate: new Date(party.clock.now()),
  }).catch((error: unknown) => {
    if (error instanceof XrpcError) throw error;
    throw invalidToken(error instanceof JOSEError ? error.message : 'its key is unfit');
  });
  if (payload.wid_sub !== subject) throw invalidToken("it is another guest's");
}

async function keysOf({ http }: Pick<Party, 'http'>, issuer: string) {
  try {
    const reply = await http.request(keysUri(issuer), { maxBytes: MAX_KEYS_BYTES });
    return createLocalJWKSet(parseJson(bodyOf(reply).toString()) as JSONWebKeySet);
  } catch (error) {
    throw new XrpcError(503, 'NotReady', `the issuer's keys cannot be read: ${messageOf(error)}`);
  }
}

function invalidToken(problem: string): XrpcError {
  return new XrpcError(401, 'InvalidToken', `the token is not valid: ${problem}`);
}

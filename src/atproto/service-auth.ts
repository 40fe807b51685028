import { randomBytes } from 'node:crypto';
import { type Clock, SECOND } from '../host/clock.ts';
import { shortHash } from '../host/hash.ts';
import { Lru } from '../host/lru.ts';
import * as z from '../host/zod.ts';
import { formatDuration } from '../kinds/quantity.ts';
import type { Directory } from './directory.ts';
import { readBearerJwt, writeJwt } from './jwt.ts';
import { type SigningKey, verifySignature } from './keys.ts';
import { Did } from './syntax.ts';
import { XrpcError } from './xrpc.ts';

const LATE_SECONDS = 5;
const EARLY_SECONDS = 30;

/** Session tokens and DPoP proofs have a `typ` of their own, and must not pass for a service token. */
const Header = z.object({ alg: z.enum(['ES256K', 'ES256']), typ: z.literal('JWT').optional() });

const Claims = z.object({
  iss: Did,
  aud: z.string(),
  lxm: z.string().optional(),
  iat: z.number().optional(),
  exp: z.number(),
});

/** Times are in seconds since the epoch. */
export type ServiceClaims = z.infer<typeof Claims>;

/** Callers reuse a token for minutes. An entry names the key too, so it counts for nothing after a rotation. */
const verified = new Lru<true>(1024);

export function signServiceToken(key: SigningKey, claims: ServiceClaims): Promise<string> {
  return writeJwt(
    { typ: 'JWT', alg: key.alg },
    { ...claims, jti: randomBytes(16).toString('hex') },
    key.sign,
  );
}

/**
 * Returns the caller's DID. Throws 401 `Unauthorized`, or 503 `Unavailable` when the DID cannot be looked up.
 * A token may be presented any number of times until it expires.
 */
export async function verifyServiceToken(
  { directory, clock }: { directory: Pick<Directory, 'signingKey'>; clock: Clock },
  authorization: string | undefined,
  expected: { audiences: readonly string[]; lxm: string },
): Promise<string> {
  const jwt = readBearerJwt(authorization);
  const claims = Claims.safeParse(jwt?.claims).data;
  if (!jwt || !claims || !Header.safeParse(jwt.header).success) throw unauthorized('is missing or malformed');

  const now = clock.now() / SECOND;
  if (now > claims.exp + LATE_SECONDS)
    throw unauthorized(`has expired, ${spanOf(now - claims.exp)} ago by the receiver's clock`);
  const early = (claims.iat ?? now) - now;
  if (early > EARLY_SECONDS)
    throw unauthorized(
      `was issued in the future: the receiver's clock is ${spanOf(early)} behind that of the sender's PDS`,
    );
  if (!expected.audiences.includes(claims.aud)) throw unauthorized('is for another audience');
  if (claims.lxm !== expected.lxm) throw unauthorized('is for another method');

  for (const fresh of [false, true]) {
    const key = await directory.signingKey(claims.iss, { fresh }).catch((cause: unknown) => {
      if (cause instanceof XrpcError && cause.status === 429) throw cause;
      throw new XrpcError(503, 'Unavailable', `${claims.iss} cannot be looked up at present`, { cause });
    });
    if (!key) continue;
    const proof = shortHash(`${key} ${authorization}`, 64);
    if (verified.get(proof) || (await verifySignature(key, jwt.signed, jwt.signature))) {
      verified.set(proof, true);
      return claims.iss;
    }
  }
  throw unauthorized('was not signed by its issuer');
}

function spanOf(seconds: number): string {
  return formatDuration(seconds * SECOND);
}

function unauthorized(fault: string): XrpcError {
  return new XrpcError(401, 'Unauthorized', `the service token ${fault}`);
}

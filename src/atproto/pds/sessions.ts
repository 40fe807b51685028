import { createHmac, timingSafeEqual } from 'node:crypto';
import type { Context } from 'hono';
import { type Clock, HOUR, SECOND } from '../../host/clock.ts';
import * as z from '../../host/zod.ts';
import { readBearerJwt, writeJwt } from '../jwt.ts';
import { XrpcError } from '../xrpc.ts';

const KINDS = {
  access: { typ: 'at+jwt', scope: 'com.atproto.access', life: 2 * HOUR },
  refresh: { typ: 'refresh+jwt', scope: 'com.atproto.refresh', life: 30 * 24 * HOUR },
};
type Kind = keyof typeof KINDS;

const Claims = z.object({ sub: z.string(), scope: z.string(), exp: z.number() });

/** Session tokens. They carry their own proof, so they cost no storage and outlast a restart. */
export class Sessions {
  readonly #secret: string;
  readonly #clock: Clock;

  constructor(secret: string, clock: Clock) {
    this.#secret = secret;
    this.#clock = clock;
  }

  async open(did: string): Promise<{ accessJwt: string; refreshJwt: string }> {
    return { accessJwt: await this.#issue(did, 'access'), refreshJwt: await this.#issue(did, 'refresh') };
  }

  /** The DID whose token the request bears. The errors are those on which clients renew a session. */
  caller(c: Context, kind: Kind = 'access'): string {
    const jwt = readBearerJwt(c.req.header('authorization'));
    if (!jwt) throw new XrpcError(401, 'AuthenticationRequired', 'sign in first');
    const expected = this.#mac(jwt.signed);
    const isOurs = jwt.signature.length === expected.length && timingSafeEqual(jwt.signature, expected);
    const claims = Claims.safeParse(jwt.claims).data;
    if (!isOurs || claims?.scope !== KINDS[kind].scope) {
      throw new XrpcError(400, 'InvalidToken', `this is not a valid ${kind} token`);
    }
    if (claims.exp * SECOND <= this.#clock.now())
      throw new XrpcError(400, 'ExpiredToken', 'the token has expired');
    return claims.sub;
  }

  #issue(did: string, kind: Kind): Promise<string> {
    const { typ, scope, life } = KINDS[kind];
    const iat = Math.floor(this.#clock.now() / SECOND);
    return writeJwt({ typ, alg: 'HS256' }, { scope, sub: did, iat, exp: iat + life / SECOND }, (data) =>
      this.#mac(data),
    );
  }

  #mac(data: Uint8Array): Buffer {
    return createHmac('sha256', this.#secret).update(data).digest();
  }
}

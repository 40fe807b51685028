import type { Hono } from 'hono';
import { type Clock, SECOND } from '../../host/clock.ts';
import * as z from '../../host/zod.ts';
import { signServiceToken } from '../service-auth.ts';
import { Handle, Nsid } from '../syntax.ts';
import { readBody, readParams } from '../xrpc-server.ts';
import { XrpcError } from '../xrpc.ts';
import { type Accounts, type Identity, isSame } from './accounts.ts';
import type { Guesses } from './guesses.ts';
import type { Keyring, Secrets } from './keyring.ts';
import type { Sessions } from './sessions.ts';

const NewAccount = z.object({ handle: Handle, password: z.string(), inviteCode: z.string().optional() });
const SignIn = z.object({ identifier: z.string(), password: z.string() });
const HandleParams = z.object({ handle: Handle });
const TokenParams = z.object({
  aud: z.string().startsWith('did:').max(2048),
  lxm: Nsid.optional(),
  exp: z.coerce.number().int().optional(),
});

/** In seconds. A token that is tied to no method is good for all of them, so it gets less time. */
const TOKEN_LIFE = { usual: 60, longest: 3600 };

interface Parts {
  accounts: Accounts;
  sessions: Sessions;
  keyring: Keyring;
  secrets: Secrets;
  guesses: Guesses;
  clock: Clock;
  url: string;
}

export function serveAccounts(app: Hono, parts: Parts): void {
  const { accounts, sessions, keyring, secrets, guesses, clock, url } = parts;
  const session = async (account: Identity) => ({
    ...account,
    ...(await sessions.open(account.did)),
    active: true,
  });

  app.get('/xrpc/com.atproto.server.describeServer', (c) => {
    const did = `did:web:${encodeURIComponent(new URL(url).host)}`;
    return c.json({ did, availableUserDomains: [], inviteCodeRequired: true });
  });

  app.post('/xrpc/com.atproto.server.createAccount', async (c) => {
    const { handle, password, inviteCode = '' } = await readBody(c, NewAccount);
    const expected = await secrets.get('invite-code');
    guesses.limit(c, 'code', () => {
      if (!expected || !isSame(expected, inviteCode))
        throw new XrpcError(400, 'InvalidInviteCode', 'a valid invite code is needed');
    });
    return c.json(await session(await accounts.create(handle, password)));
  });

  app.post('/xrpc/com.atproto.server.createSession', async (c) => {
    const { identifier, password } = await readBody(c, SignIn);
    const target = accounts.didOf(identifier) ?? 'nobody';
    return c.json(await session(guesses.limit(c, target, () => accounts.authenticate(identifier, password))));
  });

  app.post('/xrpc/com.atproto.server.refreshSession', async (c) =>
    c.json(await session(accounts.get(sessions.caller(c, 'refresh')))),
  );

  app.get('/xrpc/com.atproto.server.getSession', (c) =>
    c.json({ ...accounts.get(sessions.caller(c)), active: true }),
  );

  app.get('/xrpc/com.atproto.server.getServiceAuth', async (c) => {
    const iss = sessions.caller(c);
    const iat = Math.floor(clock.now() / SECOND);
    const { aud, lxm, exp = iat + TOKEN_LIFE.usual } = readParams(c, TokenParams);
    const longest = lxm ? TOKEN_LIFE.longest : TOKEN_LIFE.usual;
    if (exp < iat || exp > iat + longest) {
      throw new XrpcError(400, 'BadExpiration', `exp must be within the next ${longest} seconds`);
    }
    return c.json({
      token: await signServiceToken(await keyring.signingKey(iss), { iss, aud, lxm, iat, exp }),
    });
  });

  app.get('/xrpc/com.atproto.identity.resolveHandle', (c) => {
    const did = accounts.didOf(readParams(c, HandleParams).handle);
    if (!did) throw new XrpcError(400, 'HandleNotFound', 'no account here has that handle');
    return c.json({ did });
  });
}

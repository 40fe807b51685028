import { randomBytes } from 'node:crypto';
import { type Context, Hono } from 'hono';
import { deleteCookie, getCookie, setCookie } from 'hono/cookie';
import { parse as parseCookies } from 'hono/utils/cookie';
import { readJson } from '../../apiserver/body.ts';
import { errorResponse, statusOf } from '../../apiserver/errors.ts';
import { type Identity, identify, type ResolveHandle } from '../../atproto/identify.ts';
import { strangerOf } from '../../atproto/limits.ts';
import { type Credential, passwordCredential } from '../../atproto/session/credential.ts';
import { type Authorization, authorize } from '../../atproto/session/oauth.ts';
import { renewByPassword } from '../../atproto/session/password.ts';
import { Did, Handle } from '../../atproto/syntax.ts';
import { Allowance } from '../../host/allowance.ts';
import { MINUTE, SECOND } from '../../host/clock.ts';
import { hasReason, messageOf, TenderError } from '../../host/errors.ts';
import { Lru } from '../../host/lru.ts';
import * as z from '../../host/zod.ts';
import { OAUTH_SCOPES } from '../../market/scopes.ts';
import { limitBody } from '../../net/limit-body.ts';
import type { Gateway } from '../context.ts';
import type { Roster } from '../members/roster.ts';
import { CALLBACK_PATH, METADATA_PATH, oauthClientOf } from './client.ts';
import { BrowserSessions, SESSION_LIFE, type SignedIn } from './sessions.ts';

const ATTEMPTS_PER_MINUTE = 60;
const APPROVAL_TIME = 10 * MINUTE;
const MAX_BODY_BYTES = 8192;

const Named = z.strictObject({ handle: z.string().max(2200) });
const WithPassword = Named.extend({ password: z.string().min(1).max(1024) });

/** Finds who a request's cookie is of. */
export type SignedInAs = (cookie: string | undefined) => Promise<SignedIn | undefined>;

/** Signing in and out. The caller keeps other sites' requests from the POST routes. */
export function signInRoutes(gateway: Gateway, roster: Roster, resolveHandle: ResolveHandle) {
  const { url, network, runtime } = gateway;
  const { clock, log } = runtime;
  const sessions = new BrowserSessions(gateway);
  const attempts = new Allowance(clock, ATTEMPTS_PER_MINUTE, MINUTE);
  /** By a secret that only the browser which began it has, so that nobody can sign another browser in. */
  const approvals = new Lru<Authorization & { identity: Identity; until: number }>(1024);

  // The prefix keeps the origins of exposed apps from setting it. Cookies ignore ports, so on loopback the name has one.
  const { protocol, port } = new URL(url);
  const secure = protocol === 'https:';
  const cookie = `${secure ? '__Host-' : ''}tender${port && `-${port}`}`;
  const approvalCookie = `${cookie}-approval`;
  const lasting = (ms: number) =>
    ({ path: '/', secure, httpOnly: true, sameSite: 'Lax', maxAge: ms / SECOND }) as const;

  async function welcomed(c: Context, typed: string): Promise<Identity> {
    const wait = attempts.take(strangerOf(c) ?? '');
    if (wait > 0) {
      throw new TenderError('TooManyRequests', 'there have been too many sign-ins from your address', {
        next: `Try again in ${Math.ceil(wait / SECOND)} s.`,
      });
    }
    const who = Did.safeParse(typed.trim()).data ?? Handle.safeParse(typed.trim().replace(/^@/, '')).data;
    if (!who) {
      throw new TenderError('BadRequest', 'that is neither a handle nor a DID', {
        next: 'Give a handle such as alice.example.com, not an email address.',
      });
    }
    const identity = await identify(network.directory, resolveHandle, who).catch((error: unknown) => {
      if (!hasReason(error, 'UnknownIdentity', 'WrongHandle')) throw error;
      throw new TenderError('NotFound', error.message, { next: 'Check its spelling, or give your DID.' });
    });
    await roster.expectWelcome(identity);
    return identity;
  }

  async function admit(c: Context, identity: Identity, credential: Credential): Promise<void> {
    const member = await roster.enrol(identity, credential);
    setCookie(c, cookie, await sessions.open(member), lasting(SESSION_LIFE));
    log.info({ did: member.did, method: credential.method }, 'member signed in');
  }

  async function finish(c: Context): Promise<void> {
    const secret = deleteCookie(c, approvalCookie, lasting(0)) ?? '';
    const approval = approvals.get(secret);
    if (!approval || approval.state !== c.req.query('state') || approval.until < clock.now())
      throw new TenderError('Expired', 'that sign-in has expired, or was begun in another browser');
    approvals.delete(secret);
    await admit(c, approval.identity, await approval.finish(new URL(c.req.url).searchParams));
  }

  const tooLarge = new TenderError('RequestEntityTooLarge', 'the body is over the limit of 8 KiB');
  const app = new Hono()
    .onError((error) => {
      if (!(error instanceof TenderError)) log.error({ error: messageOf(error) }, 'sign-in failed');
      return errorResponse(error);
    })
    .use(
      '/auth/*',
      limitBody(MAX_BODY_BYTES, () => errorResponse(tooLarge)),
    )
    .get(METADATA_PATH, async (c) => {
      const { metadata } = (await oauthClientOf(gateway)) ?? {};
      return metadata ? c.json(metadata) : c.notFound();
    })
    .post('/auth/start', async (c) => {
      const identity = await welcomed(c, (await readJson(c, Named)).handle);
      const { client } = (await oauthClientOf(gateway)) ?? {};
      if (!client) return c.json({ password: true });
      try {
        const authorization = await authorize(network.http, identity, client, OAUTH_SCOPES);
        const secret = randomBytes(32).toString('hex');
        approvals.set(secret, { ...authorization, identity, until: clock.now() + APPROVAL_TIME });
        setCookie(c, approvalCookie, secret, lasting(APPROVAL_TIME));
        return c.json({ redirect: authorization.url });
      } catch (error) {
        if (hasReason(error, 'NoOAuth')) return c.json({ password: true });
        throw error;
      }
    })
    .get(CALLBACK_PATH, async (c) => {
      const failure = await finish(c).catch(statusOf);
      if (!failure) return c.redirect('/');
      return c.redirect(`/?${new URLSearchParams({ error: failure.reason, message: failure.message })}`);
    })
    .post('/auth/password', async (c) => {
      const { handle, password } = await readJson(c, WithPassword);
      const identity = await welcomed(c, handle);
      const { pdsUrl, did } = identity;
      const credential = await renewByPassword(network.http, pdsUrl, did, passwordCredential(password)).catch(
        (error: unknown) => {
          if (!hasReason(error, 'CredentialRefused')) throw error;
          throw new TenderError(
            'Unauthorized',
            `${new URL(pdsUrl).host} refused the sign-in: ${error.message}`,
            {
              next: 'Check the password.',
            },
          );
        },
      );
      await admit(c, identity, credential);
      return c.json({});
    })
    .post('/auth/sign-out', async (c) => {
      await sessions.close(getCookie(c, cookie) ?? '');
      deleteCookie(c, cookie, lasting(0));
      return c.json({});
    });

  const signedIn: SignedInAs = (header = '') => sessions.find(parseCookies(header, cookie)[cookie] ?? '');
  return { app, signedIn };
}

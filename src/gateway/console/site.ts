import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { Hono } from 'hono';
import { errorResponse, statusOf } from '../../apiserver/errors.ts';
import { Allowance } from '../../host/allowance.ts';
import { MINUTE } from '../../host/clock.ts';
import { messageOf, TenderError } from '../../host/errors.ts';
import { packageFile, packageVersion } from '../../host/package.ts';
import type { ConsoleApi, Session } from '../../kinds/console.ts';
import { limitBody } from '../../net/limit-body.ts';
import { refuseUpgrade, type Site } from '../../net/listen.ts';
import type { Premises } from '../context.ts';
import { addressRoutes } from './addresses.ts';
import { applyRoutes } from './apply.ts';
import type { Admitted, Caller, Door } from './caller.ts';
import { clusterRoutes } from './clusters.ts';
import { contractRoutes } from './contracts.ts';
import { refusalOf, sameOrigin } from './guard.ts';
import { keyRoutes } from './keys.ts';
import { liveFeed } from './live.ts';
import { objectRoutes } from './objects.ts';
import { pageRoutes } from './pages.ts';
import { sellingRoutes } from './selling.ts';
import { Sockets, type Talk } from './sockets.ts';
import { terminal } from './terminal.ts';

const API: ConsoleApi = '/console/v1';
const TERMINAL = new RegExp(`^${API}/contracts/([^/]+)/terminal$`);
const MAX_BODY_BYTES = 2 ** 20;
/** For each member. An open page makes a few each second at most. */
const CALLS_PER_MINUTE = 1200;

export interface ConsoleSite extends Required<Site> {
  app: Hono;
  /** How many pages and terminals are connected. */
  readonly sockets: number;
}

/** The pages, and the routes of `kinds/console.ts`. The routes of `entrance` may be opened from any site's link. */
export function consoleSite(premises: Premises, door: Door, entrance = new Hono()): ConsoleSite {
  const { origin, mode, gateway } = door;
  const sockets = new Sockets(premises.runtime, door.signal);
  const calls = new Allowance(premises.runtime.clock, CALLS_PER_MINUTE, MINUTE);
  const about = { mode, gateway, version: packageVersion() };
  const safeguards = Object.entries(safeguardsOf(origin));

  async function admit(headers: Headers, query: URLSearchParams): Promise<Caller> {
    const caller = await door.callerOf(headers, query);
    if (!caller) throw signedOut();
    if (caller.isOwner || calls.take(caller.workspace) === 0) return caller;
    throw new TenderError('TooManyRequests', `that is over ${CALLS_PER_MINUTE} calls in a minute`, {
      next: 'Wait a moment, or close some tabs.',
    });
  }

  function signedOut(): TenderError {
    const next = mode === 'local' ? 'For a new link, run: tender ui' : 'Sign in again.';
    return new TenderError('Unauthorized', 'you are not signed in', { next });
  }

  const api = new Hono<Admitted>()
    .use(sameOrigin(origin))
    .get('/session', async (c) => {
      const caller = await door.callerOf(c.req.raw.headers, new URL(c.req.url).searchParams);
      if (!caller) return c.json({ ...about, signedIn: false } satisfies Session);
      const identity = { ...(await caller.identity()), workspace: caller.workspace };
      return c.json({ ...about, signedIn: true, ...identity } satisfies Session);
    })
    .use(async (c, next) => {
      c.set('caller', await admit(c.req.raw.headers, new URL(c.req.url).searchParams));
      await next();
    })
    .use(
      limitBody(MAX_BODY_BYTES, () =>
        errorResponse(
          new TenderError('RequestEntityTooLarge', 'that is over the limit of 1 MiB', {
            next: 'Send it in parts.',
          }),
        ),
      ),
    )
    // A body can be held back for minutes, until after the sign-in has ended.
    .use(async (c, next) => {
      await c.req.text();
      if (c.var.caller.ended.aborted) throw signedOut();
      await next();
    })
    .route('/', objectRoutes(premises))
    .route('/', applyRoutes(premises))
    .route('/', contractRoutes(premises))
    .route('/', clusterRoutes(premises))
    .route('/', addressRoutes(premises, door))
    .route('/', keyRoutes(premises))
    .route('/', sellingRoutes(premises))
    .all('*', (c) => c.notFound());

  const app = new Hono()
    .onError((error, c) => {
      if (error instanceof TenderError) return errorResponse(error);
      premises.runtime.log.error({ path: c.req.path, error: messageOf(error) }, 'console request failed');
      return errorResponse(new Error("that failed, and the daemon's log says why"));
    })
    .notFound((c) =>
      errorResponse(new TenderError('NotFound', `nothing is served at ${c.req.method} ${c.req.path}`)),
    )
    .use(async (c, next) => {
      await next();
      for (const [name, value] of safeguards) c.res.headers.set(name, value);
      if (!c.res.headers.has('cache-control')) c.res.headers.set('cache-control', 'no-store');
    })
    .route(API, api)
    .use(sameOrigin(origin, { navigable: true }))
    .route('/', entrance)
    .route('/', pageRoutes(packageFile('dist/web')));

  function talkAt({ pathname, searchParams }: URL, caller: Caller): Talk {
    const [, contract] = TERMINAL.exec(pathname) ?? [];
    if (contract) return terminal(premises, caller, contract, searchParams);
    if (pathname === `${API}/live`)
      return liveFeed(premises, caller, searchParams.get('kinds')?.split(',') ?? ['']);
    throw new TenderError('NotFound', 'there is no WebSocket at this path');
  }

  async function upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    const headers = new Headers(
      Object.entries(request.headers).map(([name, value]) => [name, String(value)]),
    );
    const refusal = refusalOf(origin, { method: 'GET', header: (name) => headers.get(name) ?? undefined });
    if (refusal) throw refusal;
    const url = new URL(request.url ?? '', origin);
    const caller = await admit(headers, url.searchParams);
    sockets.accept(caller, talkAt(url, caller), request, socket, head);
  }

  return {
    app,
    fetch: app.fetch,
    upgrade(request, socket, head) {
      upgrade(request, socket, head).catch((error: unknown) => {
        const status = statusOf(error);
        refuseUpgrade(socket, status.code, status);
      });
    },
    get sockets() {
      return sockets.size;
    },
  };
}

function safeguardsOf(origin: string): Record<string, string> {
  const policy = [
    "default-src 'none'",
    "script-src 'self'",
    // The terminal writes style elements.
    "style-src 'self' 'unsafe-inline'",
    "img-src 'self' data:",
    "font-src 'self'",
    // Older Safari does not count WebSockets as 'self'.
    `connect-src 'self' ${origin.replace(/^http/, 'ws')}`,
    "base-uri 'none'",
    "form-action 'self'",
    "frame-ancestors 'none'",
  ];
  return {
    'content-security-policy': policy.join('; '),
    'cross-origin-opener-policy': 'same-origin',
    'cross-origin-resource-policy': 'same-origin',
    'referrer-policy': 'same-origin',
    'x-content-type-options': 'nosniff',
  };
}

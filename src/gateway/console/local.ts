import { randomBytes, timingSafeEqual } from 'node:crypto';
import { Hono } from 'hono';
import { setCookie } from 'hono/cookie';
import { parse } from 'hono/utils/cookie';
import { MINUTE } from '../../host/clock.ts';
import { sha256 } from '../../host/hash.ts';
import type { Grant } from '../../kinds/local-api.ts';
import { Bidder, Requester } from '../../kinds/parties.ts';
import { listen } from '../../net/listen.ts';
import type { Premises } from '../context.ts';
import type { Caller } from './caller.ts';
import { askDaemon, pathIn } from './daemon-api.ts';
import { consoleSite } from './site.ts';

const LINK_TIME = 5 * MINUTE;

export interface LocalConsole {
  /** An address that lets one browser in, once. */
  link(): string;
  /** Whether a page is open, or a link may still be followed. */
  isWanted(): boolean;
  stop(): Promise<void>;
}

const secret = () => randomBytes(32).toString('base64url');
const matches = (given: string | null | undefined, kept: string) =>
  timingSafeEqual(sha256(given ?? ''), sha256(kept));

/**
 * The console of `tender ui`, for one workspace. Every user of the host can reach its port, so a caller needs two secrets:
 * a cookie, which scripts cannot read but every other port of the host is sent, and a key, which stays with this origin.
 */
export async function localConsole(premises: Premises, workspace: string): Promise<LocalConsole> {
  const { clock } = premises.runtime;
  const listener = await listen({ host: '127.0.0.1', port: 0 });
  const [cookieName, cookie, key] = [`tender-ui-${listener.port}`, secret(), secret()];
  const codes = new Set<string>();
  const stopping = new AbortController();
  const owner = ownerOf(premises, workspace, stopping.signal);

  const entrance = new Hono().get('/enter', (c) => {
    const code = [...codes].find((each) => matches(c.req.query('code'), each));
    if (!code) {
      const message = 'This link has been used, or is over 5 minutes old. For another, run: tender ui';
      return c.redirect(`/?${new URLSearchParams({ error: 'LinkSpent', message })}`, 303);
    }
    codes.delete(code);
    setCookie(c, cookieName, cookie, { httpOnly: true, sameSite: 'Strict', path: '/' });
    return c.redirect(`/#key=${key}`, 303);
  });

  async function callerOf(headers: Headers, query: URLSearchParams): Promise<Caller | undefined> {
    const given = parse(headers.get('cookie') ?? '', cookieName)[cookieName];
    return matches(given, cookie) && matches(query.get('key'), key) ? owner : undefined;
  }

  const door = { mode: 'local' as const, origin: listener.url, callerOf, signal: stopping.signal };
  const site = consoleSite(premises, door, entrance);
  listener.serve(site);
  return {
    link() {
      const code = secret();
      codes.add(code);
      clock.after(LINK_TIME, () => codes.delete(code));
      return `${listener.url}/enter?code=${code}`;
    },
    isWanted: () => site.sockets > 0 || codes.size > 0,
    async stop() {
      stopping.abort();
      await listener.close();
    },
  };
}

function ownerOf(premises: Premises, workspace: string, ended: AbortSignal): Caller {
  const { store } = premises.runtime;
  return {
    isOwner: true,
    workspace,
    store,
    ended,
    async identity() {
      const [requesters, bidders] = await Promise.all([
        store.list(Requester, { namespace: workspace }),
        store.list(Bidder),
      ]);
      return {
        did: requesters.items.find(({ spec }) => !spec.suspend)?.status.did,
        seller: bidders.items.some(({ spec }) => !spec.suspend),
        quotas: [],
      };
    },
    kubeconfigs(cluster) {
      const path = (...id: string[]) => pathIn(workspace, 'clusters', cluster, 'kubeconfigs', ...id);
      return {
        list: async () => (await askDaemon<{ items: Grant[] }>(premises, path())).items,
        issue: (ttlSeconds) => askDaemon(premises, path(), { method: 'POST', body: { ttlSeconds } }),
        revoke: (id) => askDaemon(premises, path(id), { method: 'DELETE' }),
      };
    },
  };
}

import { Hono } from 'hono';
import type { ResolveHandle } from '../atproto/identify.ts';
import type { Site } from '../net/listen.ts';
import { clustersSite } from './clusters/site.ts';
import { sameOrigin } from './console/guard.ts';
import { gatewayConsole } from './console/member.ts';
import type { Gateway } from './context.ts';
import { memberCalls } from './members/calls.ts';
import type { Roster } from './members/roster.ts';
import { signInRoutes } from './sign-in/routes.ts';

export interface SiteParts {
  roster: Roster;
  resolveHandle: ResolveHandle;
  /** Of the Requester that runs in a workspace. */
  siteIn(workspace: string): Site | undefined;
}

/** Everything that is served on a gateway's one port. */
export function gatewaySite(gateway: Gateway, { roster, resolveHandle, siteIn }: SiteParts): Site {
  const calls = memberCalls((workspace) => (roster.has(workspace) ? siteIn(workspace) : undefined));
  const signIn = signInRoutes(gateway, roster, resolveHandle);
  const pages = gatewayConsole(gateway, signIn.signedIn);
  const clusters = clustersSite(gateway);
  const app = new Hono()
    .get('/.well-known/did.json', (c) => c.json(didDocument(gateway)))
    .route('/', calls.app)
    .on('ALL', ['/xrpc/*', '/k8s/*'], (c) => clusters.fetch(c.req.raw, c.env as object))
    .use('/auth/*', sameOrigin(gateway.url, { navigable: true }))
    .route('/', signIn.app)
    .all('*', (c) => pages.fetch(c.req.raw));
  return {
    fetch: app.fetch,
    upgrade(request, socket, head) {
      if (request.url?.startsWith('/console/')) return pages.upgrade(request, socket, head);
      if (/^\/(xrpc|k8s)\//.test(request.url ?? '')) return clusters.upgrade(request, socket, head);
      calls.upgrade(request, socket, head);
    },
  };
}

/** With the service entry, a member's PDS can pass calls on to the gateway. */
function didDocument({ did, url }: Gateway): object {
  const service = [{ id: '#gateway', type: 'ComputeGateway', serviceEndpoint: url }];
  return { '@context': ['https://www.w3.org/ns/did/v1'], id: did, service };
}

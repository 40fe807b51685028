import { Hono } from 'hono';
import type { Site } from '../net/listen.ts';
import type { Gateway } from './context.ts';

/** Everything that is served on a gateway's one port. */
export function gatewaySite(gateway: Gateway): Site {
  const app = new Hono().get('/.well-known/did.json', (c) => c.json({ id: gateway.did }));
  return { fetch: app.fetch };
}

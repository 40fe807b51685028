import type { Hono } from 'hono';
import { xrpcApp } from '../atproto/xrpc-server.ts';
import { usesCalls } from '../kinds/delivery.ts';
import { NSID } from '../market/nsid.ts';
import { serveProcedure } from '../market/serve.ts';
import type { RequesterOptions } from './context.ts';
import type { Intake } from './intake.ts';

export function requesterRoutes(options: RequesterOptions, intake: Intake): Hono {
  const app = xrpcApp(options.runtime.log);
  if (!usesCalls(options.object.spec)) return app;
  serveProcedure(app, options, NSID.submitBid, intake.bid);
  serveProcedure(app, options, NSID.submitEvent, intake.event);
  return app;
}

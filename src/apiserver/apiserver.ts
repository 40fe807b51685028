import { Hono } from 'hono';
import type { Runtime } from '../control/runtime.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import type { Kind } from '../kinds/kind.ts';
import { apiPath } from '../kinds/names.ts';
import { limitBody } from '../net/limit-body.ts';
import { MAX_BODY_BYTES } from './body.ts';
import { deleteRoutes } from './deletes.ts';
import { discoveryRoutes } from './discovery.ts';
import { errorResponse } from './errors.ts';
import { readRoutes } from './reads.ts';
import { writeRoutes } from './writes.ts';

/**
 * The store over HTTP, in Kubernetes' paths and shapes. Whoever can reach it may do anything.
 * The routes and middleware of `first` come before its own.
 */
export function createApiServer(runtime: Runtime, kinds: readonly Kind[], first = new Hono()): Hono {
  const app = new Hono();
  app.onError((error, c) => {
    if (!(error instanceof TenderError))
      runtime.log.error({ path: c.req.path, error: messageOf(error) }, 'request failed');
    return errorResponse(error);
  });
  app.notFound((c) =>
    errorResponse(new TenderError('NotFound', `nothing is served at ${c.req.method} ${c.req.path}`)),
  );
  app.use(
    limitBody(MAX_BODY_BYTES, () =>
      errorResponse(new TenderError('RequestEntityTooLarge', 'the body is over the limit of 3 MiB')),
    ),
  );

  app.route('/', first);
  app.route('/', discoveryRoutes(kinds));
  for (const kind of kinds) {
    for (const routes of [
      readRoutes(runtime, kind),
      writeRoutes(runtime.store, kind),
      deleteRoutes(runtime, kind),
    ])
      app.route(apiPath(kind.apiVersion), routes);
  }
  return app;
}

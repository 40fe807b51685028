import { Hono } from 'hono';
import type { Runtime } from '../control/runtime.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import type { Kind } from '../kinds/kind.ts';
import { apiPath } from '../kinds/names.ts';
import { limitBody } from '../net/limit-body.ts';
import { MAX_BODY_BYTES } from './body.ts';
import { errorResponse } from './errors.ts';
import { resourceRoutes } from './resources.ts';

/** The store over HTTP, in Kubernetes' paths and shapes. Whoever can reach it may do anything. */
export function createApiServer(runtime: Runtime, kinds: readonly Kind[]): Hono {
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

  for (const apiVersion of new Set(kinds.map((kind) => kind.apiVersion))) {
    const served = kinds.filter((kind) => kind.apiVersion === apiVersion);
    const resources = served.map(({ kind, plural, shortNames }) => ({
      name: plural,
      singularName: kind.toLowerCase(),
      kind,
      shortNames,
      namespaced: true,
      verbs: ['create', 'delete', 'get', 'list', 'patch', 'update', 'watch'],
    }));
    app.get(apiPath(apiVersion), (c) =>
      c.json({ apiVersion: 'v1', kind: 'APIResourceList', groupVersion: apiVersion, resources }),
    );
    for (const kind of served) app.route(apiPath(apiVersion), resourceRoutes(runtime, kind));
  }
  return app;
}

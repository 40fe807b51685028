import { type Context, type Handler, Hono } from 'hono';
import type { Runtime } from '../control/runtime.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import type { Kind } from '../kinds/kind.ts';
import { limitBody } from '../net/limit-body.ts';
import { MAX_BODY_BYTES } from './body.ts';
import { deletes } from './deletes.ts';
import { discoveryRoutes } from './discovery.ts';
import { errorResponse } from './errors.ts';
import { reads } from './reads.ts';
import { isSet } from './request.ts';
import { type Target, targetFinder } from './target.ts';
import { writes } from './writes.ts';

/**
 * The store over HTTP, in Kubernetes' paths and shapes. Whoever can reach it may do anything.
 * The routes and middleware of `first` come before its own, and before any body is read.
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
  app.route('/', first);
  app.use(
    limitBody(MAX_BODY_BYTES, () =>
      errorResponse(new TenderError('RequestEntityTooLarge', 'the body is over the limit of 3 MiB')),
    ),
  );

  app.route('/', discoveryRoutes(kinds));
  const objects = objectHandler(runtime, kinds);
  return app.all('/api/*', objects).all('/apis/*', objects);
}

function objectHandler(runtime: Runtime, kinds: readonly Kind[]): Handler {
  const targetOf = targetFinder(kinds);
  const { get, list, watch } = reads(runtime);
  const { create, update, patch } = writes(runtime.store);
  const { remove, removeAll } = deletes(runtime);

  function verbFor(c: Context, { kind, namespace, name, subresource }: Target) {
    switch (c.req.method) {
      case 'GET':
      case 'HEAD':
        return name ? get : isSet(c, 'watch') ? watch : list;
      case 'POST':
        return !name && (namespace || kind.clusterScoped) && create;
      case 'PUT':
        return name && update;
      case 'PATCH':
        return name && patch;
      case 'DELETE':
        return name ? !subresource && remove : namespace && removeAll;
    }
  }

  return (c) => {
    const target = targetOf(c.req.path);
    if (!target) return c.notFound();
    const verb = verbFor(c, target);
    if (!verb) throw new TenderError('MethodNotAllowed', `${c.req.path} takes no ${c.req.method}`);
    return verb(c, target);
  };
}

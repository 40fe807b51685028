// Hono keeps no list of its apps, and some are reached only through another's handler. So this watches their routers.
import { Hono } from 'hono';
import { inspectRoutes } from 'hono/dev';
import type { RouterRoute } from 'hono/types';

type Router = Hono['router'];

/** No route is for this method, so a request with it changes nothing, and none of the daemon's own calls has it. */
export const PROBE = 'PURGE';

const tables = new Map<Router, RouterRoute[]>();
const probed = new Set<Router>();
const reached = new Set<string>();
/** Their routes are also in the table of the app that mounts them, under its path. */
const mounted = new Set<Router>();

/** Call it before any app is made. */
export function watchRouters(): void {
  const app = Object.getPrototypeOf(Hono.prototype) as { route(this: Hono, path: string, app: Hono): Hono };
  const { route } = app;
  app.route = function (path, child) {
    mounted.add(child.router);
    return route.call(this, path, child);
  };

  const router = Object.getPrototypeOf(new Hono().router) as Router;
  const { add, match } = router;
  router.add = function (this: Router, method, path, handler) {
    tables.set(this, [...(tables.get(this) ?? []), handler[1]]);
    add.call(this, method, path, handler);
  };
  // At its first request, a router replaces its own `match`.
  const replaced = new WeakMap<Router, Router['match']>();
  Object.defineProperty(router, 'match', {
    get(this: Router): Router['match'] {
      return (method, path) => {
        if (method === PROBE) probed.add(this);
        return (replaced.get(this) ?? match).call(this, method, path);
      };
    },
    set(this: Router, next: Router['match']) {
      replaced.set(this, next);
    },
  });
}

/** Those of each app that a probe has reached since the last call. */
export function takeReachedRoutes(): string[] {
  const routes = routesIn([...probed]);
  probed.clear();
  for (const route of routes) reached.add(route);
  return routes;
}

/** Those of each app that is like none that a probe has reached. */
export function unreachedRoutes(): string[] {
  const apps = [...tables.keys()]
    .filter((router) => !mounted.has(router))
    .map((router) => routesIn([router]));
  return apps.filter((routes) => routes.some((route) => !reached.has(route))).flat();
}

/** Such as `GET /keys/:`. A parameter loses its name, which no caller sees. */
function routesIn(routers: Router[]): string[] {
  return inspectRoutes({ routes: routers.flatMap((router) => tables.get(router) ?? []) } as Hono)
    .filter(({ isMiddleware, path }) => !isMiddleware && path !== '/*')
    .map(({ method, path }) => `${method} ${path.replace(/:\w+(\{.*?\}(?=\/|$))?/g, ':')}`);
}

import { Hono } from 'hono';
import { vi } from 'vitest';
import { Cache } from '../../src/control/cache.ts';
import { METHODS } from '../../src/gateway/clusters/nsid.ts';
import { gatewaySite } from '../../src/gateway/gateway.ts';
import { ComputeContract } from '../../src/kinds/compute-contract.ts';
import { serveSecrets } from '../../src/requester/get-secrets.ts';
import { requesterRoutes } from '../../src/requester/routes.ts';
import { testRuntime } from './runtime.ts';

/** Such as `GET /console/v1/keys`: each route of each Hono app that a gateway's port leads to, middleware included. */
export function gatewayRoutes() {
  const runtime = testRuntime();
  const [url, did] = ['http://127.0.0.1:1', 'did:web:gateway'];
  const { signal } = new AbortController();
  const own = routesMadeBy(() => gatewaySite({ runtime, url, did, signal, network: {} }, {}));
  const requesters = routesMadeBy(() => {
    const options = { runtime, url, object: { spec: {} }, party: { did, key: {} } };
    const site = requesterRoutes(options, {});
    serveSecrets(site, options, { cache: new Cache(runtime, ComputeContract) }, {}).close();
  });
  const streams = Object.values(METHODS).filter((nsid) => !own.includes(`ALL /xrpc/${nsid}`));
  return [...new Set([...own, ...requesters, ...streams.map((nsid) => `WS /xrpc/${nsid}`)])];
}

/** Some apps are reached through another's handler, so no one table has them all. One that is mounted is in its parent's. */
function routesMadeBy(build) {
  const add = vi.spyOn(Object.getPrototypeOf(new Hono().router), 'add');
  const mount = vi.spyOn(Object.getPrototypeOf(Hono.prototype), 'route');
  try {
    build();
    const mounted = new Set(mount.mock.calls.map(([, app]) => app.router));
    const calls = add.mock.calls.filter((_, index) => !mounted.has(add.mock.contexts[index]));
    return [...new Set(calls.map(([method, path]) => `${method} ${path}`))];
  } finally {
    add.mockRestore();
    mount.mockRestore();
  }
}

import { refuseUpgrade, type Site } from '../../net/listen.ts';
import type { Gateway } from '../context.ts';
import { API_SERVERS } from './address.ts';
import { apiServers } from './api-servers.ts';
import { callers } from './callers.ts';
import { clusterMethods } from './methods.ts';
import { METHODS } from './nsid.ts';
import { subscription } from './subscription.ts';
import { Tenants } from './tenants.ts';

/** The cluster methods and the members' API servers. Neither looks at a cookie. */
export function clustersSite(gateway: Gateway): Required<Site> {
  const [authenticate, tenants] = [callers(gateway), new Tenants(gateway)];
  const servers = apiServers(gateway, tenants);
  const methods = clusterMethods(gateway, authenticate, tenants);
  const subscribe = subscription(gateway, authenticate);
  return {
    fetch: (request, env) =>
      (new URL(request.url).pathname.startsWith(API_SERVERS) ? servers : methods).fetch(request, env),
    upgrade(request, socket, head) {
      const [path = ''] = (request.url ?? '').split('?');
      if (path.startsWith(API_SERVERS)) servers.upgrade(request, socket, head);
      else if (path === `/xrpc/${METHODS.subscribeClusters}`) subscribe(request, socket, head);
      else refuseUpgrade(socket, 404, { error: 'NotFound', message: 'no stream is served at this path' });
    },
  };
}

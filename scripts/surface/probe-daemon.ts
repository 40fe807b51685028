// Becomes a daemon with every profile, asks each of its listeners, and sends its parent the routes that they have.
import { once } from 'node:events';
import { type IncomingMessage, request, type RequestOptions } from 'node:http';
import { request as tlsRequest } from 'node:https';
import { Api } from '../../src/client/api.ts';
import { bringUp, daemonStatus } from '../../src/client/daemon.ts';
import { runDaemon } from '../../src/daemon/daemon.ts';
import { PROBE, takeReachedRoutes, unreachedRoutes, watchRouters } from './route-spy.ts';
import { type Entry, entry } from './snapshot.ts';

async function probe(url: string, options?: RequestOptions): Promise<void> {
  const send = url.startsWith('https:') ? tlsRequest : request;
  // The market's certificate is from an authority that this process made a moment ago.
  const call = send(url, { ...options, method: PROBE, rejectUnauthorized: false });
  const [reply] = (await once(call.end(), 'response')) as [IncomingMessage];
  await once(reply.resume(), 'end');
}

/** Each route that is found is probed in turn, since it may lead to another app. */
async function routesOf(server: string, origin: string, options?: RequestOptions): Promise<Entry[]> {
  const routes = new Set(['ALL /']);
  for (const route of routes) {
    const [method, path] = route.split(' ');
    if (method !== 'ALL') continue;
    await probe(origin + path, options);
    for (const found of takeReachedRoutes()) routes.add(found);
  }
  return [...routes].slice(1).map((route) => entry(`route ${server} ${route}`));
}

watchRouters();
const api = new Api();
api.home.prepare();
await runDaemon(api.home, { foreground: true });
await bringUp(api, { profile: ['network', 'bidder', 'gateway'], address: '127.0.0.1' });

const entries = await routesOf('daemon', 'http://tender', { socketPath: api.home.path('daemon.sock') });
for (const { kind, status } of (await daemonStatus(api))?.components ?? []) {
  if (status.endpoint?.startsWith('http')) entries.push(...(await routesOf(kind, status.endpoint)));
}
// What is left is served to guests, over their channel.
entries.push(...unreachedRoutes().map((route) => entry(`route guest ${route}`)));
process.send?.(entries);

import type { HttpBindings } from '@hono/node-server';
import { statusOf } from '../../apiserver/errors.ts';
import { XrpcError } from '../../atproto/xrpc.ts';
import { forwardingSite } from '../../net/ingress/forward.ts';
import { refuseUpgrade, type Site } from '../../net/listen.ts';
import type { Gateway } from '../context.ts';
import { targetOf } from './address.ts';
import { MemberKubeconfigs } from './kubeconfigs.ts';
import { Places } from './places.ts';
import { refusalOf } from './refusals.ts';
import type { Tenants } from './tenants.ts';

const MAX_OPEN_REQUESTS = 256;
const KEEP_ALIVE = 60_000;

/** They are the gateway's, and a pod would see them through a Service's proxy. */
const CREDENTIALS = ['authorization', 'cookie'];

/** Carries each request that has a working token to its cluster's API server, over a connection of its own. */
export function apiServers(gateway: Gateway, tenants: Tenants): Required<Site> {
  const places = new Places(MAX_OPEN_REQUESTS, 'requests to your clusters');

  async function open(
    url: string,
    header: (name: string) => string | null | undefined,
    use = new AbortController(),
  ) {
    // An API server can relay a pod's page, which must never run on the console's origin.
    if (header('sec-fetch-site')) throw new XrpcError(403, 'Forbidden', 'this address is not for browsers');
    const target = targetOf(gateway.url, url, header('authorization'));
    if (!target?.token) throw unauthorized();
    const { namespace: workspace, name } = target.cluster;
    try {
      const cluster = await new MemberKubeconfigs(gateway, { workspace }, name).open(target.token, use);
      if (!cluster) throw unauthorized();
      const member = await gateway.members.ofWorkspace(workspace);
      places.take(member, use);
      const connection = await tenants.connect(member, cluster, use.signal);
      connection.once('close', () => use.abort());
      return { path: target.path, site: forwardingSite(gateway.runtime.clock, async () => connection) };
    } catch (error) {
      const wasCut = use.signal.aborted;
      use.abort();
      throw wasCut ? unauthorized() : error;
    }
  }

  function statusFor(error: unknown) {
    const refusal = refusalOf(error, gateway.runtime.log);
    return { ...statusOf(refusal), code: refusal.status };
  }

  return {
    async fetch(request, env) {
      const { incoming, outgoing } = env as HttpBindings;
      const use = new AbortController();
      // Also if the caller leaves before the connection is made, or the request cannot be passed on.
      outgoing.once('close', () => use.abort());
      try {
        const { origin, pathname, search } = new URL(request.url);
        const { path, site } = await open(pathname + search, (name) => request.headers.get(name), use);
        const { method, body, signal } = request;
        const headers = [...request.headers].filter(([name]) => !CREDENTIALS.includes(name));
        incoming.socket.setKeepAlive(true, KEEP_ALIVE);
        const reply = await site.fetch(
          new Request(origin + path, { method, headers, body, signal, duplex: 'half' }),
          env,
        );
        reply.headers.delete('set-cookie');
        reply.headers.set('content-security-policy', "sandbox; default-src 'none'");
        // Else nginx would hold a watch's events back.
        reply.headers.set('x-accel-buffering', 'no');
        return reply;
      } catch (error) {
        const status = statusFor(error);
        const headers = status.code === 429 ? { 'retry-after': '2' } : undefined;
        return Response.json(status, { status: status.code, headers });
      }
    },
    upgrade(request, socket, head) {
      open(request.url ?? '', (name) => request.headers[name]?.toString()).then(
        ({ path, site }) => {
          request.url = path;
          for (const name of CREDENTIALS) delete request.headers[name];
          request.socket.setKeepAlive(true, KEEP_ALIVE);
          site.upgrade(request, socket, head);
        },
        (error: unknown) => {
          const status = statusFor(error);
          refuseUpgrade(socket, status.code, status);
        },
      );
    },
  };
}

/** The same for every cause, so that it does not tell which clusters exist. */
function unauthorized(): XrpcError {
  return new XrpcError(
    401,
    'Unauthorized',
    'this kubeconfig has expired or was revoked: get a new one from the gateway',
  );
}

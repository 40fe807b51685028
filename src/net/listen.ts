import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { type AddressInfo, isIPv6, type ListenOptions } from 'node:net';
import type { Duplex } from 'node:stream';
import { getRequestListener } from '@hono/node-server';

/** What a listener serves. A Hono app is one as it stands. */
export interface Site {
  /** `env.incoming` is Node's request, whose socket tells who is calling. */
  fetch(request: Request, env?: object): Response | Promise<Response>;
  /** Takes over a connection that asked to switch protocols, as a WebSocket does. */
  upgrade?(request: IncomingMessage, socket: Duplex, head: Buffer): void;
}

export interface Listener {
  /** The origin, such as `http://127.0.0.1:40123`. Empty for a unix socket. */
  url: string;
  port: number;
  /** How many clients are connected now. */
  readonly connections: number;
  /** Requests get 503 until this is called, since most sites need to know their URL first. */
  serve(site: Site): void;
  /** Stops listening and ends every connection. */
  close(): Promise<void>;
}

export interface Address extends ListenOptions {
  /** The host of the listener's URL. Default: the address that is bound. */
  publicHost?: string;
  tls?: { cert: string; key: string };
}

export async function listen({ publicHost, tls, ...address }: Address): Promise<Listener> {
  let site: Site = {
    fetch: () => Response.json({ error: 'Unavailable', message: 'starting' }, { status: 503 }),
  };
  const respond = getRequestListener((request, env) => site.fetch(request, env));
  const server: Server = tls ? createTlsServer(tls, respond) : createServer(respond);
  const sockets = new Set<Duplex>();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  server.on('upgrade', (request, socket, head) => {
    socket.on('error', () => socket.destroy());
    if (site.upgrade) site.upgrade(request, socket, head);
    else refuseUpgrade(socket, 404);
  });
  await once(server.listen(address), 'listening');
  return {
    ...originOf(server, tls ? 'https' : 'http', publicHost),
    get connections() {
      return sockets.size;
    },
    serve(next) {
      site = next;
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
}

export function refuseUpgrade(socket: Duplex, status: number, body: unknown = {}): void {
  const text = JSON.stringify(body);
  const headers = `Connection: close\r\nContent-Type: application/json\r\nContent-Length: ${Buffer.byteLength(text)}`;
  socket.end(`HTTP/1.1 ${status} Refused\r\n${headers}\r\n\r\n${text}`);
}

function originOf(server: Server, scheme: string, publicHost?: string): { url: string; port: number } {
  const bound = server.address() as AddressInfo | string;
  if (typeof bound === 'string') return { url: '', port: 0 };
  const host = publicHost ?? bound.address;
  return {
    url: new URL(`${scheme}://${isIPv6(host) ? `[${host}]` : host}:${bound.port}`).origin,
    port: bound.port,
  };
}

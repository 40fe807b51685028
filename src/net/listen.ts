import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { createServer as createTlsServer, Server as TlsServer } from 'node:https';
import {
  type AddressInfo,
  createServer as createTcpServer,
  isIPv6,
  type ListenOptions,
  type Server as TcpServer,
  type Socket,
} from 'node:net';
import type { Duplex } from 'node:stream';
import { getRequestListener } from '@hono/node-server';

/** What a listener serves. A Hono app is one as it stands. */
export interface Site {
  /** `env.incoming` is Node's request, whose socket tells who is calling. */
  fetch(request: Request, env?: object): Response | Promise<Response>;
  /** Takes over a connection that asked to switch protocols, as a WebSocket does. */
  upgrade?(request: IncomingMessage, socket: Duplex, head: Buffer): void;
}

/** A site that passes some requests on byte for byte, which `fetch` cannot. */
export interface Interceptor extends Required<Site> {
  /** Sees each of a listener's requests first, and says whether it has taken it. */
  intercept(request: IncomingMessage, response: ServerResponse): boolean;
}

export interface Listener {
  /** The origin, such as `http://127.0.0.1:40123`. Empty for a unix socket. */
  url: string;
  port: number;
  /** How many clients are connected now. */
  readonly connections: number;
  /** Requests get 503 until this is called, since most sites need to know their URL first. */
  serve(site: Site): void;
  /** For one with a `scheme`. Connections are closed until this is called. */
  accept(take: (socket: Socket) => void): void;
  /** New connections get this certificate. */
  renew(tls: NonNullable<Address['tls']>): void;
  /** Stops listening and ends every connection. */
  close(): Promise<void>;
}

export interface Address extends ListenOptions {
  /** The host of the listener's URL. Default: the address that is bound. */
  publicHost?: string;
  tls?: { cert: string; key: string };
  /** Serve plain TCP in place of HTTP, with this as the scheme of the URL. */
  scheme?: string;
}

export async function listen({ publicHost, tls, scheme, ...address }: Address): Promise<Listener> {
  let site = unavailable('starting');
  let take = (socket: Socket): void => void socket.destroy();
  const server: TcpServer = scheme
    ? createTcpServer({ noDelay: true }, (socket) => take(socket.on('error', () => socket.destroy())))
    : serving(tls ? createTlsServer(tls) : createServer(), () => site);
  const sockets = new Set<Duplex>();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  await once(server.listen(address), 'listening');
  return {
    ...originOf(server, scheme ?? (tls ? 'https' : 'http'), publicHost),
    get connections() {
      return sockets.size;
    },
    serve(next) {
      site = next;
    },
    accept(next) {
      take = next;
    },
    renew(next) {
      if (server instanceof TlsServer) server.setSecureContext(next);
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
}

/** Serves a site on connections that no listener accepted, such as the streams of a tunnel. Their owner ends them. */
export function siteServer(site: Site): { accept(connection: Duplex): void } {
  const server = serving(createServer(), () => site);
  return { accept: (connection) => void server.emit('connection', connection) };
}

/** Answers everything with 503. */
export function unavailable(message: string): Site {
  const body = { error: 'Unavailable', message };
  return {
    fetch: () => Response.json(body, { status: 503 }),
    upgrade: (_, socket) => refuseUpgrade(socket, 503, body),
  };
}

/** Whichever site `site` returns at the time of each request. */
export function currentSite(site: () => Site): Required<Site> {
  return {
    fetch: (...call) => site().fetch(...call),
    upgrade(request, socket, head) {
      const now = site();
      if (now.upgrade) now.upgrade(request, socket, head);
      else refuseUpgrade(socket, 404);
    },
  };
}

function serving(server: Server, site: () => Site): Server {
  const { fetch, upgrade } = currentSite(site);
  const answer = getRequestListener(fetch);
  server.on(
    'request',
    (request, response) =>
      (site() as Partial<Interceptor>).intercept?.(request, response) || answer(request, response),
  );
  return server.on('upgrade', (request, socket, head) => {
    socket.on('error', () => socket.destroy());
    upgrade(request, socket, head);
  });
}

export function refuseUpgrade(socket: Duplex, status: number, body: unknown = {}): void {
  const text = JSON.stringify(body);
  const headers = `Connection: close\r\nContent-Type: application/json\r\nContent-Length: ${Buffer.byteLength(text)}`;
  // A server has no timeout for a socket that it has handed over, and a caller need not hang up.
  socket.end(`HTTP/1.1 ${status} Refused\r\n${headers}\r\n\r\n${text}`, () => socket.destroy());
}

function originOf(server: TcpServer, scheme: string, publicHost?: string): { url: string; port: number } {
  const bound = server.address() as AddressInfo | string;
  if (typeof bound === 'string') return { url: '', port: 0 };
  const host = publicHost ?? bound.address;
  const url = new URL(`${scheme}://${isIPv6(host) ? `[${host}]` : host}:${bound.port}`);
  // Only the web's schemes have an `origin`.
  return { url: `${url.protocol}//${url.host}`, port: bound.port };
}

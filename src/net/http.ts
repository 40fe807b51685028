import http, { type IncomingHttpHeaders } from 'node:http';
import https from 'node:https';
import type { LookupFunction } from 'node:net';
import { createSecureContext, type SecureContext } from 'node:tls';
import { WebSocket } from 'ws';
import { SECOND } from '../host/clock.ts';
import { codeOf, TenderError } from '../host/errors.ts';
import { readIfThere } from '../host/files.ts';
import { peerText } from '../host/printable.ts';
import { bareHost, checkedLookup, isPublic, type Resolve, systemResolve, unreachable } from './guard.ts';
import { Lanes } from './lanes.ts';

export interface HttpRequest {
  method?: string;
  headers?: Record<string, string>;
  body?: string | Uint8Array;
  /** For the whole exchange, once its turn has come. Default: 10 s. */
  timeoutMs?: number;
  /** Of the reply's body. Default: 2 MiB. */
  maxBytes?: number;
}

export interface HttpReply {
  status: number;
  headers: IncomingHttpHeaders;
  body: Buffer;
}

/** The only way out to a URL that a peer named. Failures are `Blocked` or `Unreachable`. Redirects are not followed. */
export interface Http {
  request(url: string | URL, request?: HttpRequest): Promise<HttpReply>;
  /** Resolves once the socket is open, and paused: attach listeners, then call `resume`. Takes http(s) and ws(s) URLs. */
  socket(url: string | URL, options?: { maxPayload?: number }): Promise<WebSocket>;
  /** Ends every connection, so that calls under way fail at once. */
  close(): void;
}

export const MAX_BODY_BYTES = 2 * 1024 * 1024;
const TIMEOUT = 10 * SECOND;
/** Of reads from one server, and of calls to each of its procedures, so that no release waits behind requests. */
export const AT_ONCE = { reads: 16, writes: 32 };

/**
 * A client that dials public addresses only, unless `allowedHosts` has the URL's `host`, `host:port` or `*.parent`.
 * The address that was checked is the one dialled, so a name cannot change its answer in between.
 * The authorities in `ca` count for the allowed hosts alone, so that a private market's cannot speak for the internet.
 */
export function guardedHttp(
  allowedHosts: readonly string[],
  { ca, resolve = systemResolve }: { ca?: string; resolve?: Resolve } = {},
): Http {
  // Shorter than any server's keep-alive, so that we never write to a socket which it is closing.
  const pool = { keepAlive: true, timeout: 4 * SECOND };
  const agents = {
    plain: new http.Agent(pool),
    secure: new https.Agent(pool),
    own: ca ? new https.Agent({ ...pool, secureContext: alsoTrusting(ca) }) : undefined,
  };
  const [reads, writes] = [new Lanes(AT_ONCE.reads), new Lanes(AT_ONCE.writes)];
  const sockets = new Set<WebSocket>();
  let closed = false;

  function admit(
    target: string | URL,
    protocols: RegExp,
  ): { url: URL; lookup: LookupFunction; agent: http.Agent } {
    const url = URL.canParse(String(target)) ? new URL(target) : undefined;
    if (!url || !protocols.test(url.protocol) || url.username || url.password) {
      throw new TenderError('Blocked', 'not a plain http(s) URL');
    }
    if (closed) throw new TenderError('Unreachable', 'the client has been closed');
    const allowed = [url.host, url.hostname, url.hostname.replace(/^[^.]+\.(?=.*[a-z])/, '*.')].some((name) =>
      allowedHosts.includes(name),
    );
    const check = (address: string) => {
      if (allowed || isPublic(address)) return;
      throw new TenderError('Blocked', `${url.host} is not a public address`, {
        next: `If you trust it, run "tender up --allow-host ${url.hostname}". In a manifest, that is spec.allowedHosts.`,
      });
    };
    const agent = /^(http|ws)s:$/.test(url.protocol)
      ? (allowed && agents.own) || agents.secure
      : agents.plain;
    return { url, agent, lookup: checkedLookup(bareHost(url), resolve, check) };
  }

  async function send(target: URL, request: HttpRequest): Promise<HttpReply> {
    const { method = 'GET', headers } = request;
    for (;;) {
      const { url, lookup, agent } = admit(target, /^https?:$/);
      const client = url.protocol === 'https:' ? https : http;
      const outgoing = client.request(url, { method, headers, agent, lookup });
      try {
        return await exchange(outgoing, request);
      } catch (error) {
        // A pooled connection may have been closed under us, as when its server restarts. A read can go again.
        const stale = outgoing.reusedSocket && ['ECONNRESET', 'EPIPE'].includes(codeOf(error) ?? '');
        if (!stale || method !== 'GET' || closed) throw unreachable(url.host, error);
      }
    }
  }

  return {
    async request(target, request = {}) {
      const { url } = admit(target, /^https?:$/);
      const { method = 'GET', timeoutMs = TIMEOUT } = request;
      const silence = () => unreachable(url.host, noAnswer(timeoutMs));
      const [lanes, key] = method === 'GET' ? [reads, url.host] : [writes, url.host + url.pathname];
      return lanes.run(key, timeoutMs, silence, () => send(url, request));
    },

    async socket(target, { maxPayload = MAX_BODY_BYTES } = {}) {
      const { url, lookup, agent } = admit(target, /^(http|ws)s?:$/);
      // A connection of its own, since a pooled one times out when it is idle.
      const { secureContext } = (agent as https.Agent).options;
      const options = {
        lookup,
        secureContext,
        maxPayload,
        handshakeTimeout: TIMEOUT,
        perMessageDeflate: false,
      };
      const socket = new WebSocket(url, options);
      sockets.add(socket);
      socket.once('close', () => sockets.delete(socket));
      return new Promise((opened, reject) => {
        socket.on('error', (error) => reject(unreachable(url.host, error)));
        socket.once('unexpected-response', (_, reply) => {
          const refused = (why?: string) => {
            reject(unreachable(url.host, new Error(`${why ?? 'it refused'} (HTTP ${reply.statusCode})`)));
            socket.terminate();
          };
          reply
            .once('data', (chunk: Buffer) => refused(messageIn(chunk)))
            .once('end', refused)
            .on('error', () => refused());
        });
        socket.once('open', () => {
          socket.pause();
          opened(socket);
        });
      });
    },

    close() {
      closed = true;
      for (const agent of Object.values(agents)) agent?.destroy();
      for (const socket of sockets) socket.terminate();
    },
  };
}

/** What an XRPC error says, made safe to print. */
function messageIn(body: Buffer): string | undefined {
  try {
    const { message } = JSON.parse(body.toString()) as { message?: unknown };
    return peerText(message);
  } catch {
    return undefined;
  }
}

/** A home has one market, and a bundle of authorities is slow to parse. */
let lastTrusted: { ca: string; secure: SecureContext } | undefined;

/** The option `ca` would replace the usual authorities, those of NODE_EXTRA_CA_CERTS among them. */
export function alsoTrusting(ca: string): SecureContext {
  if (lastTrusted?.ca === ca) return lastTrusted.secure;
  const secure = createSecureContext();
  const context = secure.context as { addCACert(pem: string): void };
  context.addCACert(ca);
  // Node 20 forgets those when the first authority is added.
  const extra = process.env.NODE_EXTRA_CA_CERTS;
  if (extra) context.addCACert(readIfThere(extra) ?? '');
  lastTrusted = { ca, secure };
  return secure;
}

function noAnswer(ms: number): Error {
  return new Error(`no answer within ${ms / SECOND} s`);
}

export function exchange(outgoing: http.ClientRequest, request: HttpRequest): Promise<HttpReply> {
  const { timeoutMs = TIMEOUT, maxBytes = MAX_BODY_BYTES } = request;
  let timer: NodeJS.Timeout;
  return new Promise<HttpReply>((resolve, reject) => {
    const fail = (error: Error) => {
      reject(error);
      outgoing.destroy();
    };
    timer = setTimeout(() => fail(noAnswer(timeoutMs)), timeoutMs);
    outgoing.on('error', fail).on('response', (incoming) => {
      const chunks: Buffer[] = [];
      let size = 0;
      incoming.on('error', fail).on('data', (chunk: Buffer) => {
        size += chunk.length;
        if (size > maxBytes) fail(new Error(`the reply is over ${maxBytes} bytes`));
        else chunks.push(chunk);
      });
      incoming.on('end', () => {
        resolve({ status: incoming.statusCode ?? 0, headers: incoming.headers, body: Buffer.concat(chunks) });
      });
    });
    outgoing.end(request.body);
  }).finally(() => clearTimeout(timer));
}

import { once } from 'node:events';
import { type IncomingMessage, request as httpRequest, type ServerResponse } from 'node:http';
import { type Duplex, PassThrough, Readable } from 'node:stream';
import type { ReadableStream } from 'node:stream/web';
import type { HttpBindings } from '@hono/node-server';
import { type Clock, MINUTE } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { splice } from '../../host/streams.ts';
import { refuseUpgrade, type Site } from '../listen.ts';

/** From a request's first byte to the first of its reply, so that a slow sender cannot keep a stream. */
const EXCHANGE_DEADLINE = MINUTE;

const HOP_BY_HOP = new Set(['connection', 'expect', 'keep-alive', 'te', 'transfer-encoding', 'upgrade']);

/** Passes each request on over a connection of its own, and buffers none. If there is no answer, its own is 503. */
export function forwardingSite(clock: Clock, connect: () => Promise<Duplex>): Required<Site> {
  return {
    fetch: (request, env) =>
      connect()
        .then((connection) =>
          forward(clock, request, connection, (env as HttpBindings | undefined)?.outgoing),
        )
        .catch((error: unknown) => Response.json(refusal(error), { status: 503 })),
    upgrade(request, socket, head) {
      connect().then(
        (connection) => {
          if (socket.destroyed) return void connection.destroy();
          socket.unshift(head);
          forwardUpgrade(clock, request, socket, connection);
        },
        (error: unknown) => refuseUpgrade(socket, 503, refusal(error)),
      );
    },
  };
}

async function forward(
  clock: Clock,
  request: Request,
  connection: Duplex,
  caller?: ServerResponse,
): Promise<Response> {
  const giveUp = () => connection.destroy();
  const inTime = clock.after(EXCHANGE_DEADLINE, giveUp);
  request.signal.addEventListener('abort', giveUp);
  try {
    const { pathname, search } = new URL(request.url);
    const outgoing = httpRequest({
      method: request.method,
      path: pathname + search,
      headers: Object.fromEntries([...request.headers].filter(([name]) => !HOP_BY_HOP.has(name))),
      createConnection: () => connection,
    }).on('error', () => {});
    if (request.body) {
      Readable.fromWeb(request.body as ReadableStream)
        .on('error', (error) => outgoing.destroy(error))
        .pipe(outgoing);
    } else outgoing.end();
    const [reply] = (await once(outgoing, 'response')) as [IncomingMessage];
    return responseOf(
      reply.once('close', () => connection.destroy()),
      caller,
    );
  } catch (error) {
    connection.destroy();
    throw error;
  } finally {
    inTime();
    request.signal.removeEventListener('abort', giveUp);
  }
}

function responseOf(reply: IncomingMessage, caller?: ServerResponse): Response {
  const { statusCode: status = 0, headersDistinct } = reply;
  const headers = Object.entries(headersDistinct).flatMap(([name, values = []]) =>
    HOP_BY_HOP.has(name) ? [] : values.map((value): [string, string] => [name, value]),
  );
  if ([204, 205, 304].includes(status)) {
    reply.resume();
    return new Response(null, { status, headers });
  }
  const body = reply.pipe(new PassThrough()).once('close', () => reply.destroy());
  reply.on('error', (error) => {
    if (!caller) return void body.destroy(error);
    // The server prints a stack trace for a body that fails, so a cut is passed on by hanging up.
    caller.destroy();
    body.end();
  });
  return new Response(Readable.toWeb(body) as globalThis.ReadableStream, { status, headers });
}

/**
 * Joins the two only after a 101. After any other answer, a proxy in front would reuse the connection,
 * and so send other people's requests to this server.
 */
function forwardUpgrade(clock: Clock, request: IncomingMessage, socket: Duplex, connection: Duplex): void {
  const giveUp = () => connection.destroy();
  const inTime = clock.after(EXCHANGE_DEADLINE, giveUp);
  // A caller that never hangs up would otherwise keep the stream.
  socket.once('finish', () => socket.destroy()).once('close', giveUp);
  const { method, url: path, headers } = request;
  httpRequest({ method, path, headers, createConnection: () => connection })
    .on('upgrade', (reply, _, head) => {
      socket.off('close', giveUp).write(headOf(reply, reply.headersDistinct));
      connection.unshift(head);
      splice(socket, connection);
    })
    .on('response', (reply) => {
      const kept = Object.entries(reply.headersDistinct).filter(([name]) => !HOP_BY_HOP.has(name));
      socket.write(headOf(reply, { ...Object.fromEntries(kept), connection: ['close'] }));
      reply.on('error', () => socket.destroy()).pipe(socket);
    })
    .on('error', () => socket.destroy())
    .on('close', inTime)
    .end();
}

function headOf({ statusCode, statusMessage }: IncomingMessage, headers: NodeJS.Dict<string[]>): Buffer {
  const fields = Object.entries(headers).flatMap(([name, values = []]) =>
    values.map((value) => `${name}: ${value}\r\n`),
  );
  return Buffer.from(`HTTP/1.1 ${statusCode} ${statusMessage}\r\n${fields.join('')}\r\n`, 'latin1');
}

function refusal(error: unknown): { error: string; message: string } {
  return error instanceof TenderError
    ? { error: error.reason, message: error.message }
    : { error: 'PartyAway', message: 'the party did not answer through its ingress' };
}

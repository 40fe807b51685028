import { once } from 'node:events';
import { type IncomingMessage, request as httpRequest, type ServerResponse } from 'node:http';
import { type Duplex, pipeline, Readable } from 'node:stream';
import type { ReadableStream } from 'node:stream/web';
import type { HttpBindings } from '@hono/node-server';
// It works only if it is made before any listener is, so this file must not be loaded lazily.
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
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
        .then((connection) => forward(clock, request, connection))
        .then((reply) => passOn(reply, (env as HttpBindings).outgoing))
        .catch((error: unknown) => Response.json(refusal(error), { status: 503 })),
    upgrade(request, socket, head) {
      connect().then(
        (connection) => {
          if (socket.destroyed) return void connection.destroy();
          connection.write(Buffer.concat([headOf(request), head]));
          // A caller that never hangs up would otherwise keep the stream.
          socket.once('finish', () => socket.destroy());
          splice(socket, connection);
        },
        (error: unknown) => refuseUpgrade(socket, 503, refusal(error)),
      );
    },
  };
}

async function forward(clock: Clock, request: Request, connection: Duplex): Promise<IncomingMessage> {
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
    return reply.once('close', () => connection.destroy());
  } catch (error) {
    connection.destroy();
    throw error;
  } finally {
    inTime();
    request.signal.removeEventListener('abort', giveUp);
  }
}

/** Not as a Response, whose server would print a stack trace whenever either end hangs up. A cut is passed on as one. */
function passOn(reply: IncomingMessage, caller: ServerResponse): Response {
  const headers = Object.entries(reply.headersDistinct).filter(([name]) => !HOP_BY_HOP.has(name));
  try {
    caller.writeHead(reply.statusCode ?? 0, Object.fromEntries(headers));
  } catch (error) {
    reply.destroy();
    throw error;
  }
  pipeline(reply, caller, () => {});
  return RESPONSE_ALREADY_SENT;
}

function headOf({ method, url, rawHeaders }: IncomingMessage): Buffer {
  const fields = rawHeaders.map((text, index) => (index % 2 ? `${text}\r\n` : `${text}: `));
  return Buffer.from(`${method} ${url} HTTP/1.1\r\n${fields.join('')}\r\n`, 'latin1');
}

function refusal(error: unknown): { error: string; message: string } {
  return error instanceof TenderError
    ? { error: error.reason, message: error.message }
    : { error: 'PartyAway', message: 'the party did not answer through its ingress' };
}

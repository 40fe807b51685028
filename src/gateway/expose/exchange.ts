import { type IncomingMessage, request as httpRequest, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { type Clock, MINUTE, SECOND } from '../../host/clock.ts';
import { splice } from '../../host/streams.ts';
import { headOf, replyHeaders } from './headers.ts';
import { type Refusal, refusalFor, refuse } from './refusals.ts';

export const DIAL_DEADLINE = 15 * SECOND;
/** With no byte of a body or a WebSocket in either direction. */
export const IDLE_DEADLINE = 5 * MINUTE;

export interface Call {
  request: IncomingMessage;
  /** For a WebSocket too, whose handshake the app may refuse. */
  response: ServerResponse;
  isWebSocket: boolean;
}

interface Way {
  clock: Clock;
  /** What the app is sent, less the headers of the hop. */
  headers: string[];
  dial(): Promise<Duplex>;
  /** Each of these cuts the exchange off. */
  signals: AbortSignal[];
}

/**
 * Passes one request to an app, over a connection of its own, and buffers nothing.
 * Resolves when both sides have been let go.
 */
export function exchange({ request, response, isWebSocket }: Call, way: Way): Promise<void> {
  const { clock, signals } = way;
  const { socket } = request;
  let app: Duplex | undefined;
  let over = false;
  let lastByteAt = clock.now();
  let cancelTimer = clock.after(DIAL_DEADLINE, () => fail('Unreachable'));
  const touch = () => (lastByteAt = clock.now());
  const gone = () => fail('NoAddress');
  let resolve = () => {};
  const done = new Promise<void>((settle) => (resolve = settle));

  function finish(): void {
    over = true;
    cancelTimer();
    for (const signal of signals) signal.removeEventListener('abort', gone);
    socket.off('close', hungUp);
    resolve();
  }

  function hungUp(): void {
    finish();
    app?.destroy();
  }

  function fail(refusal: Refusal): void {
    if (over) return;
    hungUp();
    if (response.socket || !isWebSocket) refuse(response, refusal);
    else socket.destroy();
  }

  function watchIdle(): void {
    const left = lastByteAt + IDLE_DEADLINE - clock.now();
    if (left > 0) cancelTimer = clock.after(left, watchIdle);
    else fail('NoAnswer');
  }

  function send(connection: Duplex): void {
    app = connection.on('error', () => {});
    if (over) return void connection.destroy();
    cancelTimer();
    touch();
    watchIdle();
    const hop = isWebSocket ? ['Connection', 'Upgrade', 'Upgrade', 'websocket'] : ['Connection', 'close'];
    const outgoing = httpRequest({
      method: request.method,
      path: request.url,
      headers: [...way.headers, ...hop],
      createConnection: () => connection,
    });
    // An app may answer and hang up before it has read a body, so from then on only its answer can fail.
    outgoing.on('error', () => response.headersSent || fail('BadReply'));
    outgoing.once('response', answer).once('upgrade', upgrade);
    if (isWebSocket) return void outgoing.end();
    outgoing.flushHeaders();
    request.on('data', touch).pipe(outgoing);
    outgoing.once('close', () => request.unpipe().resume());
  }

  function answer(reply: IncomingMessage): void {
    reply.on('error', () => fail('BadReply'));
    const { statusCode = 0 } = reply;
    if (over || statusCode < 200) return fail('BadReply');
    try {
      response.writeHead(statusCode, replyHeaders(reply)).flushHeaders();
    } catch {
      return fail('BadReply');
    }
    reply.on('data', touch).pipe(response);
    response.once('finish', hungUp);
  }

  function upgrade(reply: IncomingMessage, connection: Duplex, head: Buffer): void {
    if (over || !isWebSocket || reply.headers.upgrade?.toLowerCase() !== 'websocket') return fail('BadReply');
    response.detachSocket(socket);
    const headers = [...replyHeaders(reply), 'Connection', 'Upgrade', 'Upgrade', 'websocket'];
    socket.write(Buffer.concat([headOf('HTTP/1.1 101 Switching Protocols', headers), head]));
    splice(socket, connection);
    for (const side of [socket, connection]) side.on('data', touch);
    // A visitor that never hangs up would otherwise keep its place.
    socket.once('finish', () => socket.destroy());
    socket.off('close', hungUp).once('close', () => (connection.destroyed ? finish() : undefined));
    connection.once('close', () => (socket.destroyed ? finish() : undefined));
  }

  socket.once('close', hungUp);
  for (const signal of signals) signal.addEventListener('abort', gone);
  if (socket.destroyed) hungUp();
  else if (signals.some(({ aborted }) => aborted)) gone();
  else {
    way
      .dial()
      .then(send)
      .catch((error: unknown) => fail(refusalFor(error)));
  }
  return done;
}

import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { splice } from '../../host/streams.ts';

/** Tries each address of a name, as `localhost` has two and most servers listen on one. */
export async function connectTcp(host: string, port: number): Promise<Socket> {
  const socket = connect({ host, port, allowHalfOpen: true, noDelay: true, autoSelectFamily: true });
  await once(socket, 'connect');
  return socket.on('error', () => socket.destroy());
}

/** Splices two streams, either of which may have gone while we were waiting for the other. */
export function join(a: Duplex, b: Duplex): void {
  if (!a.destroyed && !b.destroyed) return splice(a, b);
  a.destroy();
  b.destroy();
}

export async function listenTcp(host: string, port: number, take: (socket: Socket) => void): Promise<void> {
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) =>
    take(socket.on('error', () => socket.destroy())),
  );
  await once(server.listen(port, host), 'listening');
}

/** Resolves once `stream` takes writes again, or never will. */
export function drained(stream: Duplex): Promise<void> {
  return new Promise((resolve) => {
    const done = () => {
      stream.off('drain', done).off('close', done);
      resolve();
    };
    if (stream.destroyed) resolve();
    else stream.on('drain', done).on('close', done);
  });
}

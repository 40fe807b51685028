import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import type { Duplex } from 'node:stream';
import { hasReason, messageOf, TenderError } from '../../host/errors.ts';
import { shortSocketPath } from '../../host/socket-path.ts';
import { splice } from '../../host/streams.ts';

export type Dial = (host: string, port: number) => Promise<Duplex>;

/** Serves HTTP CONNECT on a unix socket, an API server's only way out. Resolves to the function that ends it. */
export async function serveEgress(file: string, dial: Dial): Promise<() => Promise<void>> {
  const sockets = new Set<Duplex>();
  const server = createServer((_, response) => response.writeHead(405).end());
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  server.on('connect', ({ url = '' }, socket: Duplex, head: Buffer) => {
    socket.on('error', () => socket.destroy());
    void carry(socket, head, url, dial);
  });
  rmSync(file, { force: true });
  const short = shortSocketPath(file);
  await once(server.listen(short.path), 'listening');
  return async () => {
    for (const socket of sockets) socket.destroy();
    await once(server.close(), 'close');
    short.release();
  };
}

async function carry(socket: Duplex, head: Buffer, target: string, dial: Dial): Promise<void> {
  try {
    const [, bracketed, host = bracketed, port] = /^(?:\[(.+)\]|([^:]+)):(\d{1,5})$/.exec(target) ?? [];
    if (!host) throw new TenderError('Blocked', 'expected a host and a port');
    const stream = await dial(host, Number(port));
    if (socket.destroyed) return void stream.destroy();
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.unshift(head);
    splice(socket, stream);
  } catch (error) {
    // The status line is all that reaches the user of kubectl.
    const why = messageOf(error).replace(/[^ -~]+/g, ' ');
    const code = hasReason(error, 'Blocked') ? 403 : 502;
    socket.end(`HTTP/1.1 ${code} ${why}\r\nContent-Length: 0\r\n\r\n`, () => socket.destroy());
  }
}

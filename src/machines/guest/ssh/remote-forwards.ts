import { type AddressInfo, createServer, type Server, type Socket } from 'node:net';
import type { Connection, ServerChannel } from 'ssh2';
import { join } from '../connections.ts';
import type { Conduit } from './conduit.ts';

/** ssh2 passes none when the client wants no reply. */
type Reply = ((port?: number) => void) | undefined;

/** Serves `ssh -R`. Like sshd by default, it listens on loopback whatever address is asked for. */
export function serveRemoteForwards(client: Connection, wrap: (channel: ServerChannel) => Conduit): void {
  const servers = new Map<number, Server>();
  let gone = false;

  function carry(socket: Socket, address: string): void {
    const { localPort = 0, remoteAddress = '', remotePort = 0 } = socket.on('error', () => socket.destroy());
    try {
      client.forwardOut(address, localPort, remoteAddress, remotePort, (error, channel) =>
        error ? socket.destroy() : join(wrap(channel), socket),
      );
    } catch {
      // The client has just gone.
      socket.destroy();
    }
  }

  function listen(address: string, wanted: number, accept: Reply, reject: Reply): void {
    const server = createServer({ allowHalfOpen: true, noDelay: true }, (socket) => carry(socket, address));
    server.on('error', () => gone || reject?.());
    server.listen(wanted, '127.0.0.1', () => {
      if (gone) return void server.close();
      const { port } = server.address() as AddressInfo;
      servers.set(port, server);
      accept?.(port);
    });
  }

  client.on('request', (accept: Reply, reject: Reply, name: string, { bindAddr, bindPort }) => {
    if (name === 'tcpip-forward' && bindPort <= 65_535) return listen(bindAddr, bindPort, accept, reject);
    const server = name === 'cancel-tcpip-forward' && servers.get(bindPort);
    if (!server) return reject?.();
    servers.delete(bindPort);
    server.close();
    accept?.();
  });
  // From here on ssh2 throws at a reply.
  const leave = () => {
    gone = true;
    for (const server of servers.values()) server.close();
    servers.clear();
  };
  client.on('end', leave).on('close', leave);
}

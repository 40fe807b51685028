import type { Duplex } from 'node:stream';
import ssh2 from 'ssh2';
import { TenderError } from '../host/errors.ts';

export interface Login {
  privateKey: string;
  /** Those that the bidder signed, in base64. */
  hostKeys: string[];
}

/** A stream to a port on a guest's loopback, through a stream to its ssh server, which goes with it. */
export function forwardBySsh(sock: Duplex, { privateKey, hostKeys }: Login, port: number): Promise<Duplex> {
  const client = new ssh2.Client();
  let impostor = false;
  const hostVerifier = (key: Buffer) => !(impostor = !hostKeys.includes(key.toString('base64')));
  sock.once('end', () => sock.destroy());
  return new Promise((resolve, reject) => {
    const fail = (cause?: Error) => {
      sock.destroy();
      reject(
        impostor
          ? new TenderError('HostKeyMismatch', "the guest's host key is not the one that its bidder signed")
          : new TenderError('Refused', `the guest's ssh server did not lead to port ${port}`, { cause }),
      );
    };
    client.on('error', fail).on('close', fail);
    client.on('ready', () =>
      client.forwardOut('127.0.0.1', 0, 'localhost', port, (error, channel) => {
        if (error) return fail(error);
        // ssh2's own would wait for a reader to take what is left.
        channel.destroy = () => {
          client.end();
          return channel;
        };
        resolve(channel.once('close', () => client.end()));
      }),
    );
    client.connect({ sock, username: 'root', privateKey, hostVerifier, authHandler: ['publickey'] });
  });
}

import type { Duplex } from 'node:stream';
import type { Client } from 'ssh2';
import { TenderError } from '../host/errors.ts';

/** A stream to a port on a guest's loopback, through a login, which ends with it. */
export function forwardBySsh(client: Client, port: number): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const fail = (cause?: Error) => {
      client.destroy();
      reject(new TenderError('Refused', `the guest's ssh server did not lead to port ${port}`, { cause }));
    };
    client.on('close', fail).forwardOut('127.0.0.1', 0, 'localhost', port, (error, channel) => {
      if (error) return fail(error);
      // ssh2's own would wait for a reader to take what is left.
      channel.destroy = () => {
        client.end();
        return channel;
      };
      resolve(channel.once('close', () => client.end()));
    });
  });
}

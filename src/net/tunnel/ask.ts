import type { ClientHttp2Session, ClientHttp2Stream } from 'node:http2';
import { type Clock, SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import type { Link } from './link.ts';
import { type Message, pack, readRefusal, unpack } from './wire.ts';

const REPLY_DEADLINE = 30 * SECOND;

export interface Tunnel {
  link: Link;
  session: ClientHttp2Session;
}

/** Opens a stream, and resolves once the other end has agreed to it. Its refusal is thrown. */
export function ask(
  { link, session }: Tunnel,
  clock: Clock,
  path: string,
  message: Message,
  deadline = REPLY_DEADLINE,
): Promise<{ stream: ClientHttp2Stream; reply: Message }> {
  return new Promise((resolve, reject) => {
    // A session says that it has closed some time after it stops working.
    if (session.closed || session.destroyed) link.cut('the connection was lost');
    link.ended.throwIfAborted();
    const stream = session.request({ ':method': 'POST', ':path': path, ...pack(message) });
    link.carry(stream);
    const fail = (error: unknown) => {
      inTime();
      reject(error);
      stream.destroy();
    };
    const inTime = clock.after(deadline, () =>
      fail(new TenderError('Unreachable', 'the other end of the tunnel did not answer in time')),
    );
    const dropped = () =>
      fail(
        link.ended.reason ?? new TenderError('Unreachable', 'the other end of the tunnel dropped the stream'),
      );
    stream.once('close', dropped).once('response', (headers) => {
      if (headers[':status'] !== 200) return fail(readRefusal(unpack(headers)));
      inTime();
      resolve({ stream: stream.off('close', dropped), reply: unpack(headers) });
    });
  });
}

// The protocol of dumbpipe: a QUIC stream is a TCP connection, once the dialler has written a greeting.
import { Duplex } from 'node:stream';
import type { BiStream, Connection } from '@number0/iroh';
import { SECOND } from '../../host/clock.ts';
import { within } from './endpoint.ts';

export const ALPN = [...Buffer.from('DUMBPIPEV0')];
export const HANDSHAKE_TIMEOUT = 10 * SECOND;

const GREETING = Buffer.from('hello');
const CHUNK_BYTES = 32 * 1024;
/** For the last bytes of a stream that has ended to reach the peer. */
const LINGER = 30 * SECOND;

/** The connection is the pipe's own, and goes with it. */
export async function openPipe(connection: Connection): Promise<Duplex> {
  const stream = await connection.openBi();
  await stream.send.writeAll([...GREETING]);
  return duplexOf(stream, () => hangUp(connection));
}

/** `released` is called once nothing more will be sent. */
export async function acceptPipe(stream: BiStream, released: () => void): Promise<Duplex> {
  const greeting = await within(HANDSHAKE_TIMEOUT, stream.recv.readExact(GREETING.length));
  if (!GREETING.equals(Buffer.from(greeting))) throw new Error('the peer does not speak dumbpipe');
  return duplexOf(stream, released);
}

export function hangUp(connection: Connection): void {
  connection.close(0n, []);
}

function duplexOf({ send, recv }: BiStream, released: () => void): Duplex {
  let isFinished = false;
  const cut = (cause: unknown) => new Error('the iroh connection was cut', { cause });

  async function write(chunk: Buffer): Promise<void> {
    // The library takes an array of numbers, which is eight times the size.
    for (let start = 0; start < chunk.length; start += CHUNK_BYTES)
      await send.writeAll(Array.from(chunk.subarray(start, start + CHUNK_BYTES)));
  }

  const pipe = new Duplex({
    read() {
      recv.read(CHUNK_BYTES).then(
        (bytes) => this.push(bytes.length > 0 ? Buffer.from(bytes) : null),
        (error: unknown) => this.destroy(cut(error)),
      );
    },
    write(chunk: Buffer, _encoding, done) {
      write(chunk).then(
        () => done(),
        (error: unknown) => done(cut(error)),
      );
    },
    final(done) {
      isFinished = true;
      send.finish().then(
        () => done(),
        (error: unknown) => done(cut(error)),
      );
    },
    destroy(error, done) {
      // Each of these waits behind a read or a write that is under way, until the connection closes.
      recv.stop(0n).catch(() => {});
      if (isFinished) void within(LINGER, send.stopped()).then(released, released);
      else {
        send.reset(0n).catch(() => {});
        released();
      }
      done(error);
    },
  });
  // A peer can cut it before anyone has taken it over.
  return pipe.on('error', () => {});
}

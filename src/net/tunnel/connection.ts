import { Duplex } from 'node:stream';

/**
 * An HTTP/2 stream, made safe to speak HTTP/1.1 on. Node's HTTP code ends a message with an empty write. On Node 20, a
 * stream that gets one at the end of a batch frees the batch before it has been sent, and sends whatever is there by then.
 */
export function asConnection(stream: Duplex): Duplex {
  const connection = new Duplex({
    read: () => stream.resume(),
    writev(writes, done) {
      const chunks = writes.map(({ chunk }): Buffer => chunk).filter(({ length }) => length > 0);
      const last = chunks.pop();
      if (!last) return done();
      stream.cork();
      for (const chunk of chunks) stream.write(chunk);
      stream.write(last, done);
      stream.uncork();
    },
    final: (done) => stream.end(done),
    destroy(error, done) {
      stream.destroy(error ?? undefined);
      done(error);
    },
  });
  stream.on('data', (chunk) => connection.push(chunk) || stream.pause());
  stream.on('end', () => connection.push(null)).on('error', (error) => connection.destroy(error));
  stream.on('close', () => {
    // After a clean end, what has arrived can still be read.
    if (stream.readableEnded && !connection.readableEnded) connection.once('end', () => connection.destroy());
    else connection.destroy();
  });
  // Its user may not be listening yet, or any more.
  return connection.on('error', () => {});
}

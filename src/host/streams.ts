import { connect, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { codeOf } from './errors.ts';
import { shortSocketPath } from './socket-path.ts';

/** Connects to the unix socket at `path`, however long the path is. */
export async function connectUnix(path: string): Promise<Socket> {
  const short = shortSocketPath(path);
  try {
    return await new Promise((resolve, reject) => {
      const socket = connect({ path: short.path, allowHalfOpen: true }, () => resolve(socket));
      socket.once('error', reject);
    });
  } finally {
    short.release();
  }
}

/** Whether connecting to a unix socket failed for want of a listener. One that leaves in the middle resets the connection. */
export function nobodyListens(error: unknown): boolean {
  return ['ENOENT', 'ECONNREFUSED', 'ECONNRESET'].includes(codeOf(error) ?? '');
}

/** Resolves once the other end of the unix socket at `path` has closed it, is not there, or has been silent for `timeoutMs`. */
export async function untilClosed(path: string, timeoutMs: number): Promise<void> {
  const socket = await connectUnix(path).catch(() => undefined);
  if (!socket) return;
  await new Promise<unknown>((resolve) => {
    for (const event of ['error', 'end', 'timeout']) socket.on(event, resolve);
    socket.setTimeout(timeoutMs).resume();
  });
  socket.destroy();
}

/** Joins two streams both ways. A half-close passes through; a broken side takes the other with it. */
export function splice(a: Duplex, b: Duplex): void {
  for (const [from, to] of [
    [a, b],
    [b, a],
  ] as const) {
    from.pipe(to);
    from.on('error', () => to.destroy());
    from.once('close', () => {
      // After a clean end, let what is still buffered reach the other side first.
      if (from.readableEnded && !to.writableFinished) to.once('finish', () => to.destroy());
      else to.destroy();
    });
  }
}

// IPv4 packets on a byte stream. Each states its own length, so they need no framing.
import type { Readable } from 'node:stream';

const HEADER = 20;

export const isIPv4 = (packet: Buffer) => packet.length >= HEADER && packet.readUInt8(0) >> 4 === 4;
export const sourceOf = (packet: Buffer) => packet.subarray(12, 16);
export const destinationOf = (packet: Buffer) => packet.subarray(16, 20);

/** Hands over each packet that arrives. A stream that carries anything else is destroyed. */
export function readPackets(stream: Readable, take: (packet: Buffer) => void): void {
  let unread: Buffer = Buffer.alloc(0);
  stream.on('data', (chunk: Buffer) => {
    unread = unread.length > 0 ? Buffer.concat([unread, chunk]) : chunk;
    while (unread.length >= HEADER) {
      const length = unread.readUInt16BE(2);
      if (!isIPv4(unread) || length < HEADER) return void stream.destroy();
      if (unread.length < length) return;
      take(unread.subarray(0, length));
      unread = unread.subarray(length);
    }
  });
}

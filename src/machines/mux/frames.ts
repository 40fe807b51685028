/** Each side sends this first. The number is the version of everything that follows. */
export const GREETING = 'tender-guest/1\n';

export const Kind = { open: 1, accept: 2, data: 3, end: 4, reset: 5, credit: 6 } as const;

export interface Frame {
  kind: number;
  id: number;
  payload: Buffer;
}

export const MAX_PAYLOAD = 64 * 1024;
const HEADER = 9;

export function encodeFrame({ kind, id, payload }: Frame): Buffer {
  const bytes = Buffer.allocUnsafe(HEADER + payload.length);
  bytes.writeUInt8(kind, 0);
  bytes.writeUInt32BE(id, 1);
  bytes.writeUInt32BE(payload.length, 5);
  payload.copy(bytes, HEADER);
  return bytes;
}

/** Returns a function to feed with bytes as they arrive. It throws on a wrong greeting or an oversized frame. */
export function frameReader(
  onGreeting: () => void,
  onFrame: (frame: Frame) => void,
): (chunk: Buffer) => void {
  let unread: Buffer = Buffer.alloc(0);
  let greeted = false;
  return (chunk) => {
    unread = unread.length > 0 ? Buffer.concat([unread, chunk]) : chunk;
    if (!greeted) {
      if (!GREETING.startsWith(unread.toString('latin1', 0, GREETING.length))) {
        throw new Error('the other side speaks another protocol, or another version of it');
      }
      if (unread.length < GREETING.length) return;
      unread = unread.subarray(GREETING.length);
      greeted = true;
      onGreeting();
    }
    while (unread.length >= HEADER) {
      const end = HEADER + unread.readUInt32BE(5);
      if (end > HEADER + MAX_PAYLOAD) throw new Error('a frame is too large');
      if (unread.length < end) return;
      onFrame({
        kind: unread.readUInt8(0),
        id: unread.readUInt32BE(1),
        payload: unread.subarray(HEADER, end),
      });
      unread = unread.subarray(end);
    }
  };
}

// SFTP version 3, as OpenSSH speaks it. ssh2 has a server too, but without backpressure, extensions or an exit status.
import type { Duplex, Readable } from 'node:stream';
import { Reader, sized, uint32 } from '../../../host/ssh-wire.ts';
import { drained } from '../connections.ts';
import { Handles } from './handles.ts';
import { EXTENSIONS, perform } from './operations.ts';
import { failure, OK } from './replies.ts';

const INIT = 1;
const VERSION = 2;
const MAX_PACKET = 256 * 1024;

/** Answers requests, in order, until the client stops sending them. Rejects on bytes that are not SFTP. */
export async function serveSftp(stream: Duplex): Promise<void> {
  const handles = new Handles();
  try {
    for await (const packet of packets(stream)) {
      const reply = await answer(new Reader(packet), handles);
      if (!stream.write(reply)) await drained(stream);
    }
  } finally {
    await handles.closeAll();
  }
}

async function answer(request: Reader, handles: Handles): Promise<Buffer> {
  const type = request.byte();
  if (type === INIT) {
    return sized(Buffer.of(VERSION), uint32(3), ...EXTENSIONS.flatMap((name) => [sized(name), sized('1')]));
  }
  const id = request.uint32();
  const reply = (await perform(type, request, handles).catch(failure)) ?? OK;
  return sized(Buffer.of(reply.type), uint32(id), ...reply.body);
}

async function* packets(stream: Readable): AsyncGenerator<Buffer> {
  let unread = Buffer.alloc(0);
  for await (const chunk of stream.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= 4) {
      const end = 4 + unread.readUInt32BE();
      if (end > 4 + MAX_PACKET) throw new RangeError('the packet is too long');
      if (unread.length < end) break;
      yield unread.subarray(4, end);
      unread = unread.subarray(end);
    }
  }
}

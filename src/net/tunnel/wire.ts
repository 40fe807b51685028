import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerHttp2Stream, SessionOptions } from 'node:http2';
import { TenderError } from '../../host/errors.ts';
import { peerText } from '../../host/printable.ts';

/** On the origin of a bidder or a requester. */
export const TUNNEL_PATH = '/tunnel';

/** The two requests of a tunnel. Their paths carry its version. */
export const HELLO = '/v1/hello';
export const OPEN = '/v1/open';

export const MAX_STREAMS = 128;
const MiB = 1024 * 1024;

/** A stream's window is also the most that a reader who has stopped can make us hold. */
const STREAM_WINDOW = 2 * MiB;
export const SESSION_WINDOW = 16 * MiB;

export const sessionOptions: SessionOptions = {
  // Above our own cap, so that one stream too many gets a reason and does not just queue.
  settings: { initialWindowSize: STREAM_WINDOW, maxConcurrentStreams: 2 * MAX_STREAMS, enablePush: false },
  maxSessionMemory: 64,
};

/** Requests and replies say everything in one header, which leaves their bodies to the bytes being carried. */
const HEADER = 'tender-message';

export type Message = Record<string, unknown>;

export function pack(message: Message): OutgoingHttpHeaders {
  return { [HEADER]: Buffer.from(JSON.stringify(message)).toString('base64url') };
}

/** An unreadable message is an empty one. */
export function unpack(headers: IncomingHttpHeaders): Message {
  try {
    return { ...JSON.parse(Buffer.from(String(headers[HEADER]), 'base64url').toString()) };
  } catch {
    return {};
  }
}

export function reply(stream: ServerHttp2Stream, status: number, message: Message): void {
  if (!isGone(stream)) stream.respond({ ':status': status, ...pack(message) }, { endStream: true });
}

export function isGone(stream: ServerHttp2Stream): boolean {
  return stream.closed || stream.destroyed;
}

export function describeRefusal({ reason, message, next }: TenderError): Message {
  return { reason, message, next };
}

export function readRefusal({ reason, message, next }: Message): TenderError {
  return new TenderError(peerText(reason) ?? 'Refused', peerText(message) ?? 'the tunnel was refused', {
    next: peerText(next),
  });
}

import { decode, decodeFirst, encode } from '@atcute/cbor';
import * as z from '../../host/zod.ts';

export const SUBSCRIBE_REPOS = 'com.atproto.sync.subscribeRepos';
export const MAX_FRAME_BYTES = 5_000_000;

export type EventType = '#commit' | '#sync' | '#identity' | '#account';

/** A frame is two CBOR values back to back: a header, then a body. */
export function messageFrame(type: `#${string}`, body: object): Buffer {
  return Buffer.concat([encode({ op: 1, t: type }), encode(body)]);
}

export function errorFrame(error: string, message: string): Buffer {
  return Buffer.concat([encode({ op: -1 }), encode({ error, message })]);
}

const Header = z.object({ op: z.number(), t: z.string().default('') });
const Body = z.record(z.string(), z.unknown());

export interface Frame {
  /** Such as `#commit`, or `error` for the frame that ends a stream. */
  type: string;
  body: Record<string, unknown>;
}

/** Throws if the bytes are not a frame. */
export function readFrame(bytes: Uint8Array): Frame {
  const [first, rest] = decodeFirst(bytes);
  const { op, t } = Header.parse(first);
  return { type: op === -1 ? 'error' : t, body: Body.parse(decode(rest)) };
}

import { readFrame, SUBSCRIBE_REPOS } from '../../src/atproto/firehose/frames.ts';

/** Subscribes to a firehose. `frames` fills as they arrive, and `closed` resolves when the stream ends. */
export async function subscribe(http, origin, search = '') {
  const socket = await http.socket(`${origin}/xrpc/${SUBSCRIBE_REPOS}?${search}`);
  const frames = [];
  const closed = new Promise((resolve) => socket.once('close', resolve));
  socket.on('message', (message) => frames.push(readFrame(message)));
  socket.resume();
  const paths = () => frames.flatMap(({ body }) => body.ops ?? []).map(({ path }) => path);
  return { socket, frames, closed, paths };
}

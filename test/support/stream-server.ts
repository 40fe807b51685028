import { toCidLink, fromString } from '@atcute/cid';
import { WebSocketServer } from 'ws';
import { errorFrame, messageFrame, readFrame, SUBSCRIBE_REPOS } from '../../src/atproto/firehose/frames.ts';
import { parseAtUri } from '../../src/atproto/records.ts';
import { serve } from './network.ts';

const V2 = 'network.bsky.jetstream.subscribeEvents';

/** For each path, how a change is written. A change is `{ seq, at, uri, cid }`. */
const WRITERS = {
  [`/xrpc/${SUBSCRIBE_REPOS}`]: ({ seq, at, cid }, { did, collection, rkey }) =>
    messageFrame('#commit', {
      seq,
      repo: did,
      time: new Date(at).toISOString(),
      ops: [{ action: 'create', path: `${collection}/${rkey}`, cid: toCidLink(fromString(cid)) }],
    }),
  '/subscribe': ({ at, cid }, { did, ...path }) =>
    JSON.stringify({
      did,
      time_us: at * 1000,
      kind: 'commit',
      commit: { operation: 'create', ...path, cid },
    }),
  [`/xrpc/${V2}`]: ({ seq, at, cid }, path) =>
    JSON.stringify({
      $type: 'message',
      payload: {
        $type: `${V2}#commit`,
        seq,
        time: new Date(at).toISOString(),
        operation: 'create',
        ...path,
        cid,
      },
    }),
};

/** Serves all three kinds of stream, and sends only what it is told to. It keeps no history. */
export async function streamServer(clock) {
  const paths = new Map();
  const server = {
    /** The URL of each subscription so far. */
    requests: [],
    seq: 0,
    answersPings: true,
    announce({ uri, cid }, { seq = ++server.seq, at = clock.now() } = {}) {
      for (const [socket, path] of paths) socket.send(WRITERS[path]({ seq, at, cid }, parseAtUri(uri)));
    },
    send: (message) => paths.forEach((_, socket) => socket.send(message)),
    fail: (error) => server.send(errorFrame(error, 'as the test says')),
    hangUp: () => paths.forEach((_, socket) => socket.terminate()),

    /** Has `pass` called with each change that the network's relay carries. */
    async mirror({ http, relayUrl }, pass = server.announce) {
      const socket = await http.socket(`${relayUrl}/xrpc/${SUBSCRIBE_REPOS}`);
      socket.on('message', (message) => {
        const { repo, ops = [] } = readFrame(message).body;
        for (const { path, cid } of ops) if (cid) pass({ uri: `at://${repo}/${path}`, cid: cid.$link });
      });
      socket.resume();
    },
  };
  const sockets = new WebSocketServer({ noServer: true, autoPong: false });
  const service = await serve(() => ({
    fetch: () => new Response(null, { status: 404 }),
    upgrade: (request, stream, head) =>
      sockets.handleUpgrade(request, stream, head, (socket) => {
        const url = new URL(request.url, service.url);
        paths.set(socket, url.pathname);
        server.requests.push(url);
        socket.on('ping', () => server.answersPings && socket.pong());
        socket.on('error', () => {}).on('close', () => paths.delete(socket));
      }),
    close: server.hangUp,
  }));
  return Object.assign(server, { url: service.url, service });
}

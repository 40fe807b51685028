import { once } from 'node:events';
import { createServer, request } from 'node:https';
import { onTestFinished } from 'vitest';

const PREFIX = '/clusters/root:tender';

/**
 * A proxy that serves a real API server under a path, as kcp does a workspace, for as long as the test lasts.
 * It passes tokens on, notes each request, and injects faults.
 */
export async function frontOf(kube) {
  const open = new Set();
  const front = {
    /** Each as `{ path, query, isWatch }`. */
    requests: [],
    /** May answer a request itself, and then returns true. */
    intercept: undefined,
    watches: () => [...open].filter(({ isWatch }) => isWatch).map(({ path }) => path),
    /** From now on the replies under way get no byte, and are never closed. */
    silence() {
      for (const call of open) call.silent = true;
    },
    cut() {
      for (const { response } of open) response.destroy();
    },
  };
  const server = createServer(kube.tls, (incoming, response) => {
    if (!incoming.url.startsWith(`${PREFIX}/`)) return void response.writeHead(404).end('no such workspace');
    const url = new URL(kube.url + incoming.url.slice(PREFIX.length));
    const query = Object.fromEntries(url.searchParams);
    const call = { path: url.pathname, query, isWatch: query.watch === 'true', response };
    front.requests.push(call);
    if (front.intercept?.(call, response)) return;
    const { method, headers } = incoming;
    const outgoing = request(url, { method, headers, ca: kube.tls.ca }, (reply) => {
      response.writeHead(reply.statusCode, reply.headers).flushHeaders();
      reply.on('data', (chunk) => call.silent || response.write(chunk));
      reply.on('close', () => call.silent || (reply.complete ? response.end() : response.destroy()));
    });
    incoming.pipe(outgoing).on('error', () => call.silent || response.destroy());
    open.add(call);
    response.on('close', () => {
      open.delete(call);
      if (!response.writableEnded) outgoing.destroy();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(front, { url: `https://127.0.0.1:${server.address().port}${PREFIX}` });
}

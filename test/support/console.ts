import { once } from 'node:events';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { WebSocket } from 'ws';

/** One request, with whatever headers and path are given: `fetch` would correct both. */
export async function send(origin, path, { method = 'GET', headers = {}, body } = {}) {
  const [response] = await once(
    request(origin, { path, method, headers, agent: false }).end(body),
    'response',
  );
  const content = await text(response);
  const json = response.headers['content-type']?.includes('json') ? JSON.parse(content) : undefined;
  return { status: response.statusCode, headers: response.headers, text: content, json };
}

/** Calls the console as its own page would. `key` is for `tender ui`. */
export function pageAt(origin, cookie, key) {
  const own = { origin, 'sec-fetch-site': 'same-origin', ...(cookie && { cookie }) };
  const pathOf = (path) => `/console/v1${path}${key ? `${path.includes('?') ? '&' : '?'}key=${key}` : ''}`;
  const page = {
    origin,
    cookie,
    key,
    /** `route` is such as `POST /apply`. */
    call(route, body, headers) {
      const [method, path] = route.split(' ');
      return send(origin, pathOf(path), {
        method,
        headers: { ...own, ...headers },
        body: JSON.stringify(body),
      });
    },
    async ok(route, body) {
      const reply = await page.call(route, body);
      expect(reply.status, `${route}: ${reply.text}`).toBeLessThan(300);
      return reply.json;
    },
    /** An open WebSocket with all that it has heard, or `{ refused: STATUS }`. */
    connect(path, headers) {
      const socket = new WebSocket(origin.replace('http', 'ws') + pathOf(path), {
        headers: { ...own, ...headers },
      });
      const heard = {
        socket,
        messages: [],
        output: '',
        closed: new Promise((resolve) => socket.on('close', resolve)),
      };
      socket.on('message', (data, isBinary) =>
        isBinary ? (heard.output += data) : heard.messages.push(JSON.parse(data)),
      );
      onTestFinished(() => socket.terminate());
      return new Promise((resolve, reject) => {
        socket.on('open', () => resolve(heard)).on('error', reject);
        socket.on('unexpected-response', (_, { statusCode }) => resolve({ refused: statusCode }));
      });
    },
  };
  return page;
}

/** Follows a link of `tender ui`. */
export async function enter(link) {
  const { origin, pathname, search } = new URL(link);
  const { headers } = await send(origin, pathname + search);
  return pageAt(origin, headers['set-cookie']?.[0].split(';')[0], /#key=(.*)/.exec(headers.location)?.[1]);
}

/** The objects of a kind, as a page would know them from these messages. */
export function knownFrom(messages, plural) {
  const known = new Map();
  for (const { kind, items, changed, deletedUids = [] } of messages) {
    if (kind !== plural) continue;
    if (items) known.clear();
    for (const object of items ?? changed) known.set(object.metadata.uid, object);
    for (const uid of deletedUids) known.delete(uid);
  }
  return [...known.values()];
}

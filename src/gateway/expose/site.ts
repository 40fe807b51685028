import { createServer, type IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { hasReason } from '../../host/errors.ts';
import { Tally } from '../../host/tally.ts';
import { MEMBER_WORKSPACE_PATTERN } from '../../kinds/names.ts';
import { currentSite, type Interceptor, type Site } from '../../net/listen.ts';
import type { Gateway } from '../context.ts';
import type { AddressBook } from './book.ts';
import { type Call, exchange } from './exchange.ts';
import { headOf, pairsOf, requestHeaders } from './headers.ts';
import { baseOf, labelIn, urlOf } from './names.ts';
import { refuse } from './refusals.ts';

/** A tunnel carries 128 streams, and a workspace's ssh sessions and nodes need some of them. */
export const MAX_PER_WORKSPACE = 96;
const MAX_IN_ALL = 2048;

type Lent = Pick<Gateway, 'runtime' | 'url' | 'object' | 'members'>;

/** Serves every host name under the gateway's domain from `book`, and leaves all others to `own`. */
export function withAddresses(gateway: Lent, book: Pick<AddressBook, 'find'>, own: Site): Interceptor {
  const { clock } = gateway.runtime;
  const rest = currentSite(() => own);
  const ownHost = new URL(gateway.url).host;
  const open = new Tally();
  let total = 0;

  function addressOf({ headers: { host } }: IncomingMessage): { base: URL; label: string } | undefined {
    const base = host === ownHost ? undefined : baseOf(gateway);
    const label = base && labelIn(base, host);
    return base && label !== undefined ? { base, label } : undefined;
  }

  async function pass(call: Call): Promise<void> {
    const { request, response } = call;
    const address = addressOf(request);
    const destination = address && book.find(address.label);
    if (!destination) return refuse(response, 'NoAddress');
    if (!request.url?.startsWith('/')) return refuse(response, 'BadTarget');
    const { workspace, gone, dial } = destination;
    const signals = [gone];
    if (MEMBER_WORKSPACE_PATTERN.test(workspace))
      signals.push((await gateway.members.ofWorkspace(workspace)).gone);
    if (total >= MAX_IN_ALL || open.of(workspace) >= MAX_PER_WORKSPACE) return refuse(response, 'Busy');
    const headers = requestHeaders(request, new URL(urlOf(address.base, address.label)));
    const free = open.add(workspace);
    total++;
    await exchange(call, { clock, headers, dial, signals }).finally(() => (free(), total--));
  }

  function serve(call: Call): void {
    pass(call).catch((error: unknown) => {
      const isShutOut = hasReason(error, 'NotAdmitted', 'SignInNeeded', 'IdentityRevoked');
      refuse(call.response, isShutOut ? 'NoAddress' : 'Unreachable');
    });
  }

  // Any other protocol, such as the h2c that curl and Java offer, would carry headers past our checks. The offer is
  // ignored, which takes a second parser, since the listener's has let go of the connection.
  const reparser = createServer((request, response) => {
    response.shouldKeepAlive = false;
    serve({ request, response, isWebSocket: false });
  });

  return {
    fetch: rest.fetch,
    intercept(request, response) {
      if (!addressOf(request)) return false;
      serve({ request, response, isWebSocket: false });
      return true;
    },
    upgrade(request, socket, head) {
      if (!addressOf(request)) return rest.upgrade(request, socket, head);
      const { method, url, httpVersion, headers, rawHeaders } = request;
      const hasBody = headers['transfer-encoding'] ?? Number(headers['content-length']);
      socket.unshift(head);
      if (method !== 'GET' || hasBody || headers.upgrade?.toLowerCase() !== 'websocket') {
        const plain = pairsOf(rawHeaders).filter(([name]) => name.toLowerCase() !== 'upgrade');
        socket.unshift(headOf(`${method} ${url} HTTP/${httpVersion}`, plain.flat()));
        return void reparser.emit('connection', socket);
      }
      const response = new ServerResponse(request);
      response.shouldKeepAlive = false;
      response.assignSocket(socket as Socket);
      // What a server does for a response of its own.
      socket.on('drain', () => response.emit('drain'));
      response.once('finish', () => (socket as Socket).destroySoon());
      serve({ request, response, isWebSocket: true });
    },
  };
}

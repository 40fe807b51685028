import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import { type WebSocket, WebSocketServer } from 'ws';
import { errorFrame, messageFrame } from '../../atproto/firehose/frames.ts';
import { invalidRequest } from '../../atproto/xrpc.ts';
import { Cache } from '../../control/cache.ts';
import { SECOND } from '../../host/clock.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { name as objectName } from '../../kinds/fields.ts';
import type { Kind, Resource } from '../../kinds/kind.ts';
import { Node, NodeClaim } from '../../kinds/node.ts';
import { refuseUpgrade, type Site } from '../../net/listen.ts';
import { takePulse } from '../../net/pulse.ts';
import { asStored } from '../../store/json.ts';
import type { Gateway, Member } from '../context.ts';
import type { Authenticate } from './callers.ts';
import { METHODS } from './nsid.ts';
import { Places } from './places.ts';
import { refusalOf } from './refusals.ts';
import { viewOf } from './state.ts';

const MAX_SUBSCRIPTIONS = 16;
const MAX_UNSENT_BYTES = 2 ** 20;
const POLICY_VIOLATION = 1008;

/** Serves subscribeClusters: all that there is, then `#info`, then each change. */
export function subscription(gateway: Gateway, authenticate: Authenticate): Required<Site>['upgrade'] {
  const { runtime } = gateway;
  const server = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: 1024 });
  const places = new Places(MAX_SUBSCRIPTIONS, 'subscriptions');

  async function accept(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> {
    const member = await authenticate(request.headers.authorization, METHODS.subscribeClusters);
    const only = new URLSearchParams(request.url?.split('?')[1]).get('name') ?? undefined;
    if (!objectName.optional().safeParse(only).success)
      throw invalidRequest("name: expected a cluster's name");
    if (socket.destroyed) return;
    const use = new AbortController();
    places.take(member, use);
    socket.once('close', () => use.abort());
    server.handleUpgrade(request, socket, head, (opened) => {
      const cut = () => opened.terminate();
      takePulse(opened.on('error', cut), runtime.clock, { silent: cut });
      use.signal.addEventListener('abort', () => {
        if (!gateway.signal.aborted)
          dismiss(opened, 'IdentityRevoked', 'you are no longer a member of this gateway');
      });
      feed(opened, member, only, use.signal).catch((error: unknown) => {
        const { reason, message } = refusalOf(error, runtime.log);
        dismiss(opened, reason, message);
      });
    });
  }

  function dismiss(socket: WebSocket, error: string, message: string): void {
    if (socket.readyState !== socket.OPEN) return;
    socket.send(errorFrame(error, message));
    socket.close(POLICY_VIOLATION, error);
    const cancel = runtime.clock.after(SECOND, () => socket.terminate());
    socket.once('close', cancel);
  }

  async function feed(socket: WebSocket, member: Member, only: string | undefined, ended: AbortSignal) {
    function send(type: `#${string}`, body: object): void {
      if (socket.bufferedAmount > MAX_UNSENT_BYTES)
        dismiss(socket, 'ConsumerTooSlow', 'frames were not read in time');
      if (socket.readyState === socket.OPEN) socket.send(messageFrame(type, asStored(body)));
    }

    async function follow<T extends Resource>(
      type: `#${string}`,
      kind: Kind<T>,
      show: (object: T) => { name: string; cluster?: string },
    ) {
      if (ended.aborted) return;
      const cache = new Cache(runtime, kind, { namespace: member.workspace });
      ended.addEventListener('abort', () => cache.stop());
      cache.listen((_, now, before) => {
        const [view, earlier] = [now && show(now), before && show(before)];
        const body = view ?? earlier;
        if (!body || isDeepStrictEqual(view, earlier) || (only && (body.cluster ?? body.name) !== only))
          return;
        send(type, { ...body, deleted: !view });
      });
      await cache.start();
    }

    await follow('#cluster', Cluster, (cluster) => viewOf(gateway, cluster));
    await follow('#member', Node, nodeViewOf);
    await follow('#nodeClaim', NodeClaim, (claim) => ({ ...nodeViewOf(claim), bidder: claim.status.winner }));
    send('#info', { name: 'Synced' });
  }

  return (request, socket, head) => {
    accept(request, socket, head).catch((error: unknown) => {
      const { status, reason, message } = refusalOf(error, runtime.log);
      refuseUpgrade(socket, status, { error: reason, message });
    });
  };
}

function nodeViewOf({ metadata, spec, status: { phase, reason, message } }: Node | NodeClaim) {
  return { cluster: spec.clusterRef.name, name: metadata.name, phase, reason, message };
}

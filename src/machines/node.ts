// The cluster's side of a node guest: what to rent it with, and its link.
import { type Duplex, pipeline, type Readable } from 'node:stream';
import { SECOND, systemClock } from '../host/clock.ts';
import { splice } from '../host/streams.ts';
import { Mux, type Route } from './mux/mux.ts';
import {
  APISERVER_TARGET,
  dialTarget,
  imageTarget,
  NODE_IDENTITY_FILE,
  type NodeIdentity,
  PACKETS_TARGET,
} from './node-protocol.ts';

export { LINK_PORT } from './node-protocol.ts';

const MAX_STREAMS = 512;
const GREETING_DEADLINE = 30 * SECOND;
const DIAL_DEADLINE = 30 * SECOND;

/** Ends once the node's agent, which stays in the background, listens on `LINK_PORT`. */
export const NODE_USER_DATA = `#!/bin/sh
{ tender-guest node 2>>/var/log/tender-node.log & } | read -r listening
`;

/** The files that must be in the guest before its user data runs. They are secret. */
export function nodeBundle(identity: NodeIdentity): { path: string; value: string; mode: string }[] {
  return [{ path: NODE_IDENTITY_FILE, value: JSON.stringify(identity), mode: '0600' }];
}

export interface NodeServices {
  /** A new connection to the API server. */
  apiserver(): Promise<Duplex>;
  /** Each opens an OCI or docker archive, which the node imports before it registers. */
  images: (() => Readable)[];
  /** Takes the stream of the node's packets. Without it, the node reaches no other. */
  packets?(stream: Duplex): void;
}

export interface NodeLink {
  /** Resolves when the link ends, from either side. The node runs on: dial it again. */
  closed: Promise<void>;
  close(): void;
  /** A connection to the node or to one of its pods. Rejects with `Refused` if nothing answers there. */
  dial(address: string, port: number): Promise<Duplex>;
}

/** Serves a node over a connection to its `LINK_PORT`, which it then owns. Rejects with `ChannelClosed`. */
export async function serveNodeLink(stream: Duplex, services: NodeServices): Promise<NodeLink> {
  const mux = new Mux(stream, { side: 'host', maxIncoming: MAX_STREAMS, route: routeTo(services) });
  const cancel = systemClock.after(GREETING_DEADLINE, () => mux.close('the node did not answer'));
  await mux.ready.finally(cancel);
  return {
    closed: mux.closed,
    close: () => mux.close('we hung up'),
    dial: (address, port) => mux.open(dialTarget(address, port), AbortSignal.timeout(DIAL_DEADLINE)),
  };
}

function routeTo(services: NodeServices): Route {
  return async (target) => {
    if (target === APISERVER_TARGET) {
      const apiserver = await services.apiserver();
      return (stream) => (stream.destroyed ? apiserver.destroy() : splice(stream, apiserver));
    }
    if (target === PACKETS_TARGET) return services.packets;
    const open = services.images.find((_, index) => target === imageTarget(index));
    return open && ((stream) => pipeline(open(), stream, () => {}));
  };
}

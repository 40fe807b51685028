import { EventEmitter, once } from 'node:events';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { SECOND } from '../../../host/clock.ts';
import { hasReason } from '../../../host/errors.ts';
import { slotOf } from '../../../kinds/node-network.ts';
import { Mux, type Route } from '../../mux/mux.ts';
import { LINK_PORT, parseDialTarget } from '../../node-protocol.ts';
import { connectTcp, join, listenTcp } from '../connections.ts';

/** Long enough for the cluster's daemon to restart. */
const PATIENCE = 30 * SECOND;
const MAX_DIALS = 512;

/** The node's end of the link. The cluster may dial again at any time, and the newest connection is the link. */
export class Link {
  #mux: Mux | undefined;
  readonly #news = new EventEmitter().setMaxListeners(0);
  readonly #slot: number;

  constructor(slot: number) {
    this.#slot = slot;
  }

  listen(): Promise<void> {
    return listenTcp('127.0.0.1', LINK_PORT, (wire) => void this.#attach(wire).catch(() => {}));
  }

  /** Resolves to the link as soon as there is one. */
  async up(signal?: AbortSignal): Promise<Mux> {
    while (!this.#mux) await once(this.#news, 'up', { signal });
    return this.#mux;
  }

  /** Waits a while for a link that is down. */
  async open(target: string): Promise<Duplex> {
    const deadline = AbortSignal.timeout(PATIENCE);
    for (;;) {
      try {
        return await (await this.up(deadline)).open(target);
      } catch (error) {
        if (!hasReason(error, 'ChannelClosed')) throw error;
      }
    }
  }

  /** The API server's way to this node's pods, for webhooks and `kubectl proxy`. */
  readonly #route: Route = async (target) => {
    const place = parseDialTarget(target);
    if (!place || slotOf(place.address.split('.').map(Number)) !== this.#slot) return undefined;
    const socket = await connectTcp(place.address, place.port);
    return (stream) => join(stream, socket);
  };

  async #attach(wire: Socket): Promise<void> {
    const mux = new Mux(wire, { side: 'guest', maxIncoming: MAX_DIALS, route: this.#route });
    await mux.ready;
    // The old one may be dead without our knowing, and its watches would hang.
    this.#mux?.close('the cluster dialled again');
    this.#mux = mux;
    this.#news.emit('up');
    await mux.closed;
    if (this.#mux === mux) this.#mux = undefined;
  }
}

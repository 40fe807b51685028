import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { WebSocketServer } from 'ws';
import type { Clock } from '../../host/clock.ts';
import type { Challenge } from './identity.ts';
import { Link } from './link.ts';
import { MAX_MESSAGE_BYTES } from './tls.ts';

export const MAX_STRANGERS = 64;

/** The links that a server has accepted. Each is a stranger's until it is trusted, and strangers are capped. */
export class Links {
  readonly #role: Challenge['role'];
  readonly #clock: Clock;
  readonly #sockets = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: MAX_MESSAGE_BYTES,
  });
  readonly #all = new Set<Link>();
  readonly #strangers = new Set<Link>();

  /** `role` is ours inside each link, whoever dialled. */
  constructor(role: Challenge['role'], clock: Clock) {
    this.#role = role;
    this.#clock = clock;
  }

  accept(request: IncomingMessage, socket: Duplex, head: Buffer, serve: (link: Link) => void): void {
    this.#sockets.handleUpgrade(request, socket, head, (websocket) => {
      const link = new Link(websocket, this.#role, this.#clock);
      this.#add(link);
      serve(link);
    });
  }

  trust(link: Link): void {
    this.#strangers.delete(link);
  }

  close(why: string): void {
    this.#sockets.close();
    for (const link of this.#all) link.cut(why);
  }

  #add(link: Link): void {
    // The oldest gives way. Refusing the newest would let a few silent connections lock everyone out.
    const [oldest] = this.#strangers;
    if (this.#strangers.size >= MAX_STRANGERS) oldest?.cut('too many strangers');
    this.#all.add(link);
    this.#strangers.add(link);
    link.ended.addEventListener('abort', () => {
      this.#all.delete(link);
      this.#strangers.delete(link);
    });
  }
}

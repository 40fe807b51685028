import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { type WebSocket, WebSocketServer } from 'ws';
import * as z from '../../host/zod.ts';
import { refuseUpgrade } from '../../net/listen.ts';
import { strangerAt } from '../limits.ts';
import type { EventLog, LoggedEvent } from './event-log.ts';
import { errorFrame, messageFrame, SUBSCRIBE_REPOS } from './frames.ts';

const MAX_SUBSCRIBERS = 256;
/** So that one host cannot take every place. */
const MAX_PER_STRANGER = 32;
const KEEP_ALIVE = 60_000;
const MAX_UNSENT_BYTES = 256 * 1024;
const POLICY_VIOLATION = 1008;

const Request = z.object({
  cursor: z.coerce.number().int().min(0).optional(),
  wantedCollections: z.array(z.string()).max(100),
  wantedDids: z.array(z.string()).max(10_000),
});
type Request = z.infer<typeof Request>;

interface Subscriber {
  socket: WebSocket;
  /** The last event that was sent or passed over. */
  cursor: number;
  wants(event: LoggedEvent): boolean;
}

/** Serves subscribeRepos. Each subscriber reads the log at its own pace, so a slow one costs no memory. */
export class Firehose {
  readonly #events: EventLog;
  readonly #server = new WebSocketServer({ noServer: true, maxPayload: 1024 });
  readonly #strangers = new WeakMap<WebSocket, string | undefined>();
  readonly #subscribers = new Set<Subscriber>();

  constructor(events: EventLog) {
    this.#events = events;
    events.watch(() => this.#subscribers.forEach((subscriber) => this.#feed(subscriber)));
  }

  get hasSubscribers(): boolean {
    return this.#subscribers.size > 0;
  }

  readonly upgrade = (incoming: IncomingMessage, socket: Duplex, head: Buffer): void => {
    const [path, search] = (incoming.url ?? '').split('?');
    const request = parseRequest(new URLSearchParams(search));
    const stranger = strangerAt(incoming);
    if (path !== `/xrpc/${SUBSCRIBE_REPOS}`) {
      refuseUpgrade(socket, 404, { error: 'NotFound', message: 'no stream is served at this path' });
    } else if (!request) {
      refuseUpgrade(socket, 400, { error: 'InvalidRequest', message: 'bad cursor, or too many filters' });
    } else if (!this.#hasRoomFor(stranger)) {
      refuseUpgrade(socket, 503, { error: 'Unavailable', message: 'too many subscribers' });
    } else {
      // A subscriber that has vanished would otherwise keep its place until an event is for it.
      incoming.socket.setKeepAlive(true, KEEP_ALIVE);
      this.#server.handleUpgrade(incoming, socket, head, (opened) => {
        this.#strangers.set(opened, stranger);
        this.#subscribe(opened, request);
      });
    }
  };

  close(): void {
    this.#subscribers.clear();
    for (const socket of this.#server.clients) socket.terminate();
    this.#server.close();
  }

  #hasRoomFor(stranger: string | undefined): boolean {
    const { clients } = this.#server;
    const its = stranger ? [...clients].filter((client) => this.#strangers.get(client) === stranger) : [];
    return clients.size < MAX_SUBSCRIBERS && its.length < MAX_PER_STRANGER;
  }

  #subscribe(socket: WebSocket, request: Request): void {
    const { latest, forgotten } = this.#events;
    const { cursor = latest } = request;
    const subscriber = { socket, cursor: Math.max(cursor, forgotten), wants: filter(request) };
    socket.on('error', () => socket.terminate()).once('close', () => this.#subscribers.delete(subscriber));
    if (cursor > latest) return this.#dismiss(subscriber, 'FutureCursor', `the latest event is ${latest}`);
    if (cursor < forgotten) {
      socket.send(
        messageFrame('#info', { name: 'OutdatedCursor', message: `events up to ${forgotten} are gone` }),
      );
    }
    this.#subscribers.add(subscriber);
    this.#feed(subscriber);
  }

  #feed(subscriber: Subscriber): void {
    if (!this.#subscribers.has(subscriber)) return;
    if (subscriber.cursor < this.#events.forgotten) {
      return this.#dismiss(subscriber, 'ConsumerTooSlow', 'events were dropped before they could be sent');
    }
    const { socket } = subscriber;
    while (socket.readyState === socket.OPEN && socket.bufferedAmount < MAX_UNSENT_BYTES) {
      const event = this.#events.after(subscriber.cursor);
      if (!event) return;
      subscriber.cursor = event.seq;
      if (subscriber.wants(event)) socket.send(event.frame, () => this.#feed(subscriber));
    }
  }

  #dismiss(subscriber: Subscriber, error: string, message: string): void {
    this.#subscribers.delete(subscriber);
    subscriber.socket.send(errorFrame(error, message));
    subscriber.socket.close(POLICY_VIOLATION, error);
  }
}

function parseRequest(search: URLSearchParams): Request | undefined {
  return Request.safeParse({
    cursor: search.get('cursor') ?? undefined,
    wantedCollections: search.getAll('wantedCollections'),
    wantedDids: search.getAll('wantedDids'),
  }).data;
}

/** A wanted collection may end in `.*`. Events other than commits concern every collection. */
function filter({ wantedCollections, wantedDids }: Request): (event: LoggedEvent) => boolean {
  const dids = new Set(wantedDids);
  const isWanted = (collection: string) =>
    wantedCollections.some((wanted) =>
      wanted.endsWith('.*') ? collection.startsWith(wanted.slice(0, -1)) : collection === wanted,
    );
  return ({ did, collections }) =>
    (dids.size === 0 || dids.has(did)) &&
    (wantedCollections.length === 0 || !collections || collections.some(isWanted));
}

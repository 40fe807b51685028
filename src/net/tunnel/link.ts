import type { Http2Session, Http2Stream } from 'node:http2';
import type { TLSSocket } from 'node:tls';
import type { WebSocket } from 'ws';
import { type Clock, SECOND } from '../../host/clock.ts';
import { codeOf, messageOf, TenderError } from '../../host/errors.ts';
import type { Challenge } from './identity.ts';
import { channelBinding, encrypt } from './tls.ts';
import { SESSION_WINDOW } from './wire.ts';

/** From the WebSocket being open to both proofs being verified. */
const HANDSHAKE_DEADLINE = 15 * SECOND;
const PING_INTERVAL = 15 * SECOND;
/** Counted in pings, not in time, so that waking from a sleep does not look like a dead peer. */
const UNANSWERED_PINGS = 3;

/** The dialler hangs up first, so that it never opens a stream on a link that the server is closing. */
const IDLE_LIMIT = { client: 60 * SECOND, server: 120 * SECOND };

/** One end of one tunnel: a WebSocket, the TLS and HTTP/2 inside it, and the decision when they end. */
export class Link {
  readonly #socket: WebSocket;
  readonly #role: Challenge['role'];
  readonly #clock: Clock;
  readonly #name: string;
  readonly #life = new AbortController();
  #session: Http2Session | undefined;
  #streams = 0;
  #messages = 0;
  #cancelTimer = () => {};

  constructor(socket: WebSocket, role: Challenge['role'], clock: Clock, name = 'the tunnel') {
    this.#name = name;
    this.#socket = socket;
    this.#role = role;
    this.#clock = clock;
    socket.on('message', () => this.#messages++);
    socket.on('error', this.#broke).on('close', () => this.cut('the connection was lost'));
  }

  /** Aborts, with a TenderError, when the link ends. */
  get ended(): AbortSignal {
    return this.#life.signal;
  }

  get streams(): number {
    return this.#streams;
  }

  /** Starts TLS, and then HTTP/2 on it. Call it at once, so that no message is missed. */
  async secure<S extends Http2Session>(
    start: (tls: TLSSocket) => S,
  ): Promise<{ session: S; binding: string }> {
    const tls = await encrypt(this.#socket, this.#role).catch(this.#broke);
    if (!tls || this.ended.aborted) throw this.ended.reason;
    const binding = channelBinding(tls);
    const session = start(tls);
    this.#session = session;
    session.on('error', this.#broke).on('goaway', () => this.cut('the peer hung up'));
    session.on('close', () => this.cut('the connection was lost'));
    session.setLocalWindowSize(SESSION_WINDOW);
    return { session, binding };
  }

  /** Keeps the link open, and its peer watched, for as long as `stream` lasts. */
  carry(stream: Http2Stream): void {
    // Its user may not be listening yet, or any more.
    stream.on('error', () => {});
    if (this.#streams++ === 0) this.#watchPeer(0);
    stream.once('close', () => {
      if (--this.#streams === 0) this.#schedule(IDLE_LIMIT[this.#role], () => this.cut('it was idle'));
    });
  }

  /** Ends the link unless the returned function is called in time, to say that the peer is proven. */
  limitHandshake(): () => void {
    return this.deadline(HANDSHAKE_DEADLINE, 'the handshake took too long');
  }

  /** Ends the link after `ms`, unless the returned function is called first. */
  deadline(ms: number, why: string): () => void {
    return this.#after(ms, () => this.cut(why));
  }

  /** Ends the link unless the peer says something within `ms`, or the returned function is called first. */
  probe(ms: number): () => void {
    const answered = this.#ping();
    return this.#after(ms, () => answered() || this.cut('the peer stopped answering'));
  }

  /** Open streams fail, so that nobody takes a cut for the end of their data. */
  cut(why: string): void {
    if (this.ended.aborted) return;
    const error = new TenderError('Unreachable', `${this.#name} closed: ${why}`);
    this.#life.abort(error);
    this.#socket.terminate();
    this.#session?.destroy(error);
  }

  readonly #broke = (error: unknown) => this.cut(codeOf(error) ?? messageOf(error));

  #watchPeer(unanswered: number, answered = () => true): void {
    this.#schedule(PING_INTERVAL, () => {
      const missed = answered() ? 0 : unanswered + 1;
      if (missed === UNANSWERED_PINGS) this.cut('the peer stopped answering');
      else this.#watchPeer(missed, this.#ping());
    });
  }

  /** Any message counts as an answer, since on a slow line the real one waits behind the data. */
  #ping(): () => boolean {
    const before = this.#messages;
    if (this.#session?.destroyed === false) this.#session.ping(() => {});
    return () => this.#messages > before;
  }

  /** The link is either idle or watching its peer, so one timer replaces the other. */
  #schedule(ms: number, callback: () => void): void {
    this.#cancelTimer();
    this.#cancelTimer = this.#after(ms, callback);
  }

  /** A timer that ends with the link. */
  #after(ms: number, callback: () => void): () => void {
    if (this.ended.aborted) return () => {};
    const cancel = () => {
      stop();
      this.ended.removeEventListener('abort', cancel);
    };
    const stop = this.#clock.after(ms, () => {
      cancel();
      callback();
    });
    this.ended.addEventListener('abort', cancel);
    return cancel;
  }
}

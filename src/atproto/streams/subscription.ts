import type { WebSocket } from 'ws';
import { backoff, type Clock, delay, MINUTE, SECOND, timestamp } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import type { Log } from '../../host/log.ts';
import type { StreamProtocol, StreamStatus } from '../../kinds/delivery.ts';
import type { Http } from '../../net/http.ts';
import { takePulse } from '../../net/pulse.ts';
import { MAX_FRAME_BYTES } from '../firehose/frames.ts';
import type { StrongRef } from '../records.ts';
import { type Dialect, DIALECTS, type Item } from './dialects.ts';

const LONGEST_RETRY = 30 * SECOND;
/** Reading stops while this many messages are being acted on. */
const MAX_UNFINISHED = 1024;
/** A replay of this many messages that are this old is cut short: a catch-up is quicker. */
const LONGEST_REPLAY = { messages: 10_000, age: 15 * MINUTE };

export interface Source {
  url: string;
  protocol: StreamProtocol;
}

export interface SubscriptionParts {
  http: Http;
  clock: Clock;
  log: Log;
  signal: AbortSignal;
  collections: readonly string[];
  /** Undefined for a hint that is of no interest. The promise must not reject. */
  act(hint: StrongRef): Promise<void> | undefined;
  /** Events were missed or, if not `surely`, may have been. */
  missed(surely: boolean): void;
  /** Its status has changed. */
  changed(): void;
}

/** Follows one stream, through any number of connections, until `signal` aborts. */
export class Subscription {
  status: StreamStatus;
  readonly #parts: SubscriptionParts;
  readonly #source: Source;
  readonly #dialect: Dialect;
  /** For each message that is being acted on, oldest first, the cursor that would bring it again. */
  readonly #unfinished = new Set<{ cursor?: number }>();
  #position: number | undefined;
  #socket: WebSocket | undefined;

  constructor(source: Source, cursor: number | undefined, parts: SubscriptionParts) {
    this.#source = source;
    this.#parts = parts;
    this.#dialect = DIALECTS[source.protocol];
    this.#position = cursor;
    this.status = { ...source, state: 'Connecting', since: timestamp(parts.clock.now()) };
    parts.signal.addEventListener('abort', () => this.#socket?.terminate());
  }

  /** As far as all work is done. */
  get cursor(): number | undefined {
    const [oldest] = this.#unfinished;
    return oldest ? oldest.cursor : this.#position;
  }

  async run(): Promise<void> {
    const { clock, signal } = this.#parts;
    for (let failures = 0; !signal.aborted; failures++) {
      const message = await this.#follow().catch(messageOf);
      if (signal.aborted) return;
      // A server that takes every connection and drops it at once is backed off from too.
      const { state, since } = this.status;
      if (state === 'Following' && clock.now() - Date.parse(since) >= LONGEST_RETRY) failures = 0;
      this.#report({ state: 'Down', message });
      // Spread out, since all of a server's subscribers lose it together.
      await delay(clock, backoff(failures, SECOND / 4, LONGEST_RETRY) * (1 - Math.random() / 4), signal);
    }
  }

  /** Resolves to why the connection ended. */
  async #follow(): Promise<string> {
    const { http, clock, signal, collections, missed } = this.#parts;
    const url = this.#dialect.url(this.#source.url, collections, this.#resumption());
    const socket = (this.#socket = await http.socket(url, { maxPayload: MAX_FRAME_BYTES }));
    const closed = new Promise((resolve) => socket.once('close', resolve));
    const isReplay = this.#position !== undefined;
    let ending: string | undefined;
    let [lag, stale] = [0, 0];
    const end = (why: string) => {
      ending ??= why;
      socket.terminate();
    };

    socket.on('error', (error) => end(error.message));
    socket.on('message', (message: Buffer) => {
      if (ending || signal.aborted) return;
      const item = this.#read(message);
      if (item.time) lag = clock.now() - item.time;
      if (item.notice === 'OutdatedCursor') return missed(true);
      if (item.notice === 'FutureCursor' || item.notice === 'CursorTooOld') this.#position = undefined;
      if (item.notice) return end(`the server said ${item.notice}`);
      this.#take(item);
      if (isReplay && lag > LONGEST_REPLAY.age && ++stale > LONGEST_REPLAY.messages) {
        this.#position = undefined;
        end('it was too far behind to replay');
      }
    });
    takePulse(socket, clock, {
      silent: () => end('the connection went silent'),
      alive: (wasBusy) => this.#report({ state: 'Following', lagSeconds: wasBusy ? coarse(lag) : 0 }),
    });

    if (signal.aborted) end('stopped');
    socket.resume();
    this.#report({ state: 'Following', lagSeconds: 0 });
    // Not every server says so when it cannot replay what was missed.
    missed(true);
    await closed;
    return ending ?? 'the server closed the connection';
  }

  /** A time for a cursor is kept within what is worth replaying. One from the future would hide events. */
  #resumption(): number | undefined {
    if (this.#dialect.counts || this.#position === undefined) return this.#position;
    const now = this.#parts.clock.now();
    return Math.min(Math.max(this.#position, (now - LONGEST_REPLAY.age) * 1000), now * 1000);
  }

  #read(message: Buffer): Item {
    try {
      return this.#dialect.read(message, this.#parts.collections);
    } catch {
      this.#parts.missed(false);
      return { hints: [] };
    }
  }

  #take({ position, hints }: Item): void {
    const { act, missed } = this.#parts;
    const before = this.#position;
    if (position !== undefined) {
      // A filter or a server's own numbering skips numbers too, so this is never waited on.
      if (this.#dialect.counts && before !== undefined && position > before + 1) missed(false);
      this.#position = this.#dialect.counts ? Math.max(position, before ?? 0) : position;
    }
    const work = hints.flatMap((hint) => act(hint) ?? []);
    if (work.length === 0) return;
    const entry = { cursor: before ?? (position && position - 1) };
    this.#unfinished.add(entry);
    if (this.#unfinished.size >= MAX_UNFINISHED) this.#socket?.pause();
    void Promise.all(work).then(() => {
      this.#unfinished.delete(entry);
      if (this.#unfinished.size < MAX_UNFINISHED && this.#socket?.isPaused) this.#socket.resume();
    });
  }

  #report({ state, message, lagSeconds }: Pick<StreamStatus, 'state' | 'message' | 'lagSeconds'>): void {
    const { clock, log, signal, changed } = this.#parts;
    const was = this.status;
    if (signal.aborted || (state === was.state && message === was.message && lagSeconds === was.lagSeconds))
      return;
    if (state === 'Down') log.warn({ url: was.url, error: message }, 'stream down');
    const since = state === was.state ? was.since : timestamp(clock.now());
    this.status = { ...this.#source, state, since, lagSeconds, message };
    changed();
  }
}

/** In seconds, so rough that a status which holds it is seldom rewritten. */
function coarse(lag: number): number {
  return lag < 4 * SECOND ? 0 : 2 ** Math.round(Math.log2(lag / SECOND));
}

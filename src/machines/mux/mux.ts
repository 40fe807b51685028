import type { Duplex } from 'node:stream';
import { messageOf, TenderError } from '../../host/errors.ts';
import { encodeFrame, type Frame, frameReader, GREETING, Kind } from './frames.ts';
import { MuxStream } from './stream.ts';

/** Given what the peer asks for, resolves to the function that takes the stream. Nothing, or a rejection, refuses it. */
export type Route = (target: string) => Promise<((stream: Duplex) => void) | undefined>;

export interface MuxOptions {
  side: 'host' | 'guest';
  route: Route;
  /** How many streams the peer may have open. Further ones are refused. */
  maxIncoming: number;
}

/** Data waits for the wire, so only a peer that provokes replies without reading them gets this far behind. */
const MAX_UNFLUSHED_FRAMES = 20_000;
const EMPTY = Buffer.alloc(0);

/**
 * Carries many streams, opened from either side, over one. It trusts nothing that the peer sends and sets no timers.
 * HTTP/2 would do, but it lets only one side open streams, and loading it would slow every guest's start.
 */
export class Mux {
  /** Resolves once the peer has greeted us. Rejects with `ChannelClosed` if it never does. */
  readonly ready: Promise<void>;
  readonly closed: Promise<void>;
  readonly #wire: Duplex;
  readonly #options: MuxOptions;
  readonly #streams = new Map<number, MuxStream>();
  readonly #awaitingAccept = new Map<number, () => void>();
  #nextId: number;
  #incoming = 0;
  #unflushed = 0;
  #failure: TenderError | undefined;
  #onClose = () => {};

  constructor(wire: Duplex, options: MuxOptions) {
    this.#wire = wire;
    this.#options = options;
    this.#nextId = options.side === 'host' ? 1 : 2;
    this.closed = new Promise((resolve) => (this.#onClose = resolve));
    this.ready = new Promise((resolve, reject) => {
      void this.closed.then(() => reject(this.#failure));
      const read = frameReader(resolve, (frame) => this.#receive(frame));
      wire.on('data', (chunk: Buffer) => {
        try {
          read(chunk);
        } catch (error) {
          this.close(messageOf(error));
        }
      });
    });
    const hungUp = () => this.close('the other side hung up');
    wire.on('error', hungUp).on('end', hungUp).on('close', hungUp).resume();
    if (wire.destroyed) hungUp();
    else wire.write(GREETING);
  }

  get isClosed(): boolean {
    return this.#failure !== undefined;
  }

  /** Rejects with `Refused` or `ChannelClosed`. A peer that has not answered when `patience` aborts has refused. */
  open(target: string, patience?: AbortSignal): Promise<Duplex> {
    if (this.#failure) return Promise.reject(this.#failure);
    const id = this.#nextId;
    this.#nextId += 2;
    const stream = this.#add(id);
    patience?.addEventListener('abort', () => this.#awaitingAccept.has(id) && stream.destroy());
    return new Promise((resolve, reject) => {
      this.#awaitingAccept.set(id, () => resolve(stream));
      stream.once('close', () => {
        if (!this.#awaitingAccept.delete(id)) return;
        reject(this.#failure ?? new TenderError('Refused', `the connection to ${target} was refused`));
      });
      this.#send({ kind: Kind.open, id, payload: Buffer.from(target) });
    });
  }

  close(why: string): void {
    if (this.#failure) return;
    this.#failure = new TenderError('ChannelClosed', `the guest channel is closed: ${why}`);
    this.#wire.destroy();
    for (const stream of this.#streams.values()) stream.cutOff();
    this.#onClose();
  }

  #receive(frame: Frame): void {
    if (this.#failure) return;
    const { kind, id } = frame;
    if (kind === Kind.open) return this.#admit(id, frame.payload.toString());
    if (kind === Kind.accept) {
      this.#awaitingAccept.get(id)?.();
      this.#awaitingAccept.delete(id);
    } else if (kind === Kind.reset) this.#streams.get(id)?.cutOff();
    // A stream that is missing is one that we reset while this frame was on its way.
    else this.#streams.get(id)?.receive(frame);
  }

  #admit(id: number, target: string): void {
    if (id % 2 === this.#nextId % 2 || this.#streams.has(id)) throw new Error('a stream has a wrong id');
    if (this.#incoming >= this.#options.maxIncoming)
      return this.#send({ kind: Kind.reset, id, payload: EMPTY });
    this.#incoming++;
    const stream = this.#add(id);
    const routed = this.#options
      .route(target)
      .then((take) => {
        if (!take) return void stream.destroy();
        this.#send({ kind: Kind.accept, id, payload: EMPTY });
        take(stream);
      })
      .catch(() => stream.destroy());
    // It counts while its route is at work too, or a peer that opens and resets could start any number of dials.
    stream.once('close', () => void routed.then(() => this.#incoming--));
  }

  #add(id: number): MuxStream {
    const stream = new MuxStream((kind, payload = EMPTY, flushed) =>
      this.#send({ kind, id, payload }, flushed),
    );
    this.#streams.set(id, stream);
    return stream.once('close', () => this.#streams.delete(id));
  }

  #send(frame: Frame, flushed?: () => void): void {
    if (this.#failure) return;
    if (++this.#unflushed > MAX_UNFLUSHED_FRAMES) return this.close('the other side has stopped reading');
    this.#wire.write(encodeFrame(frame), () => {
      this.#unflushed--;
      flushed?.();
    });
  }
}

import { Duplex } from 'node:stream';
import { type Frame, Kind, MAX_PAYLOAD } from './frames.ts';

/** How much a sender may have on its way that the reader has not asked for. */
const WINDOW = 512 * 1024;
/** Charged against the window for each data frame, since a flood of tiny frames costs more memory than its bytes. */
const FRAME_COST = 256;

export type Send = (kind: number, payload?: Buffer, flushed?: () => void) => void;

/** One stream of a mux, with half-close and flow control. When it is cut off it emits `close` without `end`. */
export class MuxStream extends Duplex {
  readonly #send: Send;
  #credit = WINDOW;
  #owed = 0;
  #resume: (() => void) | undefined;
  #peerEnded = false;
  #peerGone = false;

  constructor(send: Send) {
    super({ allowHalfOpen: true });
    this.#send = send;
  }

  /** Throws if the peer breaks the protocol. */
  receive({ kind, payload }: Frame): void {
    if (kind === Kind.credit) {
      if (payload.length < 4) throw new Error('a frame of credit has no amount');
      this.#credit += payload.readUInt32BE(0);
      this.#wake();
    } else if (this.#peerEnded) {
      throw new Error('a frame came after the end of its stream');
    } else if (kind === Kind.end) {
      this.#peerEnded = true;
      this.push(null);
    } else if (kind === Kind.data) {
      this.#owed += payload.length + FRAME_COST;
      if (this.#owed > WINDOW) throw new Error('a stream overran its window');
      // A copy, so that one unread byte does not keep a whole network buffer alive.
      this.push(new Uint8Array(payload));
    } else {
      throw new Error('a frame is of an unknown kind');
    }
  }

  /** The peer has gone. If it finished what it had to say, that can still be read. */
  cutOff(): void {
    if (this.#peerGone) return;
    this.#peerGone = true;
    if (!this.#peerEnded || this.readableEnded) this.destroy();
    else this.once('end', () => this.destroy());
    this.#wake();
  }

  override _read(): void {
    if (this.#owed < WINDOW / 4 || this.#peerGone) return;
    const amount = Buffer.allocUnsafe(4);
    amount.writeUInt32BE(this.#owed);
    this.#owed = 0;
    this.#send(Kind.credit, amount);
  }

  override _writev(writes: { chunk: Buffer }[], done: () => void): void {
    this.#transmit(Buffer.concat(writes.map(({ chunk }) => chunk)), done);
  }

  override _final(done: () => void): void {
    this.#send(Kind.end);
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    if (!this.#peerGone) this.#send(Kind.reset);
    this.#peerGone = true;
    done(error);
  }

  #transmit(bytes: Buffer, done: () => void): void {
    if (bytes.length === 0 || this.#peerGone) return done();
    const size = Math.min(bytes.length, MAX_PAYLOAD, this.#credit - FRAME_COST);
    if (size <= 0) {
      this.#resume = () => this.#transmit(bytes, done);
      return;
    }
    this.#credit -= size + FRAME_COST;
    this.#send(Kind.data, bytes.subarray(0, size), () => this.#transmit(bytes.subarray(size), done));
  }

  #wake(): void {
    const resume = this.#resume;
    this.#resume = undefined;
    resume?.();
  }
}

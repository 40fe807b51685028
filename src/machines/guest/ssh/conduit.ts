import { constants } from 'node:os';
import { Duplex, Writable } from 'node:stream';
import type { ServerChannel } from 'ssh2';
import type { Exit } from '../processes.ts';

const NOTHING_PENDING = {
  _chunk: undefined,
  _chunkcb: undefined,
  _chunkErr: undefined,
  _chunkcbErr: undefined,
};

/**
 * An ssh channel that behaves as a stream should. On ssh2's own, `end` closes both directions, and once stdout
 * and stderr have each had to wait for the client's window, old output is sent again and new output stalls.
 */
export class Conduit extends Duplex {
  readonly stderr = new Writable({
    write: (chunk: Buffer, _encoding, done) => this.#send(this.#channel.stderr, chunk, done),
  });
  readonly #channel: ServerChannel;
  #sent: Promise<void> = Promise.resolve();

  constructor(channel: ServerChannel) {
    super({ allowHalfOpen: true });
    this.#channel = channel;
    channel.on('data', (chunk: Buffer) => this.push(chunk) || channel.pause());
    channel.on('end', () => this.push(null));
    channel.on('error', () => this.destroy());
    channel.stderr.on('error', () => this.destroy());
    channel.on('close', () => {
      if (this.readableEnded) this.destroy();
      else this.once('end', () => this.destroy());
    });
  }

  /** Tells the client how its command ended, after all that was written, and closes the channel. */
  async finish(exit: Exit): Promise<void> {
    await Promise.all([this, this.stderr].map((stream) => new Promise((sent) => stream.write('', sent))));
    if (typeof exit === 'number') this.#channel.exit(exit);
    else this.#reportSignal(exit);
    this.#channel.eof();
    this.destroy();
  }

  override _read(): void {
    this.#channel.resume();
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    this.#send(this.#channel, chunk, done);
  }

  override _final(done: () => void): void {
    this.#channel.eof();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#channel.close();
    this.stderr.destroy();
    done(error);
  }

  #reportSignal(signal: NodeJS.Signals): void {
    try {
      this.#channel.exit(signal, false, '');
    } catch {
      // The protocol has names for only some signals.
      this.#channel.exit(128 + constants.signals[signal]);
    }
  }

  /** One write at a time, and ssh2's note of it is cleared afterwards. */
  #send(to: Writable, chunk: Buffer, done: () => void): void {
    this.#sent = this.#sent.then(async () => {
      await new Promise((sent) => to.write(chunk, sent));
      Object.assign(this.#channel, NOTHING_PENDING);
      done();
    });
  }
}

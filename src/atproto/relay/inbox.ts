import type { WebSocket } from 'ws';

const MAX_HELD_BYTES = 1024 * 1024;

/** Holds a socket's messages until they are taken, and stops reading while it holds a lot. */
export class Inbox {
  readonly #socket: WebSocket;
  #messages: Buffer[] = [];
  #size = 0;
  #isOpen = true;
  #wake = () => {};

  constructor(socket: WebSocket) {
    this.#socket = socket;
    socket.on('message', (message: Buffer) => {
      this.#messages.push(message);
      this.#size += message.length;
      if (this.isFull) socket.pause();
      this.#wake();
    });
    socket.once('close', () => {
      this.#isOpen = false;
      this.#wake();
    });
    socket.resume();
  }

  get isFull(): boolean {
    return this.#size >= MAX_HELD_BYTES;
  }

  /** Resolves to true once there is a message to take, or to false if there will be no more. */
  async filled(): Promise<boolean> {
    if (this.#isOpen && this.#messages.length === 0) await new Promise<void>((wake) => (this.#wake = wake));
    return this.#messages.length > 0;
  }

  take(): Buffer[] {
    const messages = this.#messages;
    this.#messages = [];
    this.#size = 0;
    this.#socket.resume();
    return messages;
  }
}

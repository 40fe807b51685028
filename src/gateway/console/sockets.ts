import { setMaxListeners } from 'node:events';
import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { type WebSocket, WebSocketServer } from 'ws';
import type { Runtime } from '../../control/runtime.ts';
import { messageOf, TenderError } from '../../host/errors.ts';
import type { CloseCodes } from '../../kinds/console.ts';
import { takePulse } from '../../net/pulse.ts';
import type { Caller } from './caller.ts';

const CLOSE: CloseCodes = { signedOut: 4401, stopping: 4503 };
const [DONE, FAILED] = [1000, 1011];
/** For each workspace: one for each open page, and one for each terminal. */
const MAX_SOCKETS = 64;
const MAX_FRAME_BYTES = 2 ** 20;

/** The socket is closed when this ends. `signal` aborts when the socket is done with, for any reason. */
export type Talk = (socket: WebSocket, signal: AbortSignal) => Promise<void>;

/** The console's WebSockets. None outlasts its caller's sign-in, the console, or a peer that has gone silent. */
export class Sockets {
  readonly #server = new WebSocketServer({
    noServer: true,
    maxPayload: MAX_FRAME_BYTES,
    clientTracking: false,
  });
  readonly #open = new Map<WebSocket, { workspace: string; end(code: number): void }>();
  readonly #runtime: Runtime;
  readonly #stopping: AbortSignal;

  constructor(runtime: Runtime, stopping: AbortSignal) {
    this.#runtime = runtime;
    this.#stopping = stopping;
    stopping.addEventListener('abort', () => this.#open.forEach(({ end }) => end(CLOSE.stopping)));
  }

  get size(): number {
    return this.#open.size;
  }

  accept(caller: Caller, talk: Talk, ...upgrade: [IncomingMessage, Duplex, Buffer]): void {
    const { workspace, ended } = caller;
    if ([...this.#open.values()].filter((each) => each.workspace === workspace).length >= MAX_SOCKETS)
      throw new TenderError('TooManyPages', `${MAX_SOCKETS} pages and terminals are open`, {
        next: 'Close some.',
      });

    this.#server.handleUpgrade(...upgrade, (socket) => {
      const over = new AbortController();
      const end = (code: number) => {
        socket.close(code);
        // A peer need not answer a close, and must get nothing more done meanwhile.
        over.abort();
      };
      // A member is gone when its gateway stops, too.
      const dismiss = () => end(this.#stopping.aborted ? CLOSE.stopping : CLOSE.signedOut);
      setMaxListeners(0, ended, over.signal);
      ended.addEventListener('abort', dismiss);
      this.#open.set(socket, { workspace, end });
      socket.on('error', () => socket.terminate());
      socket.once('close', () => {
        over.abort();
        ended.removeEventListener('abort', dismiss);
        this.#open.delete(socket);
      });
      if (ended.aborted || this.#stopping.aborted) return dismiss();
      takePulse(socket, this.#runtime.clock, { silent: () => socket.terminate() });
      talk(socket, over.signal).then(
        () => end(DONE),
        (error: unknown) => {
          if (!over.signal.aborted)
            this.#runtime.log.warn({ error: messageOf(error) }, 'console socket failed');
          end(FAILED);
        },
      );
    });
  }
}

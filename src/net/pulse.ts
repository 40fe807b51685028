import type { WebSocket } from 'ws';
import { type Clock, SECOND } from '../host/clock.ts';

/** A connection is pinged after one of these with no message, and given up after another. */
export const PULSE = 10 * SECOND;

interface Listeners {
  silent(): void;
  /** Called at each pulse that it survives, with whether a message came since the last. */
  alive?(wasBusy: boolean): void;
}

/** Notices a peer that has gone with no word, as behind a NAT that forgot us. Time for which we do not read is not counted. */
export function takePulse(socket: WebSocket, clock: Clock, { silent, alive }: Listeners): void {
  let quiet = 0;
  const pulse = () => {
    cancel = clock.after(PULSE, pulse);
    if (socket.isPaused) return;
    if (++quiet > 1) return silent();
    if (quiet === 1) socket.ping();
    alive?.(quiet === 0);
  };
  let cancel = clock.after(PULSE, pulse);
  socket.on('pong', () => (quiet = 0)).on('message', () => (quiet = -1));
  socket.once('close', () => cancel());
}

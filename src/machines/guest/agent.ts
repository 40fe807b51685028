import { mkdirSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { dirname } from 'node:path';
import type { Duplex } from 'node:stream';
import { Mux, type Route } from '../mux/mux.ts';
import { CONTROL_SOCKET } from '../plan.ts';
import { join } from './connections.ts';

const MAX_STREAMS = 1024;

/** Starts the agent, and returns the function that takes each channel from the host. */
export function startAgent(route: Route): (wire: Duplex) => void {
  /** Oldest first. An older one may be dead without our knowing yet. */
  const channels = new Set<Mux>();

  function callHost(caller: Socket): void {
    const hangUp = () => caller.destroy();
    caller.on('error', hangUp);
    const newest = [...channels].at(-1);
    if (newest) newest.open('control').then((host) => join(caller, host), hangUp);
    else hangUp();
  }

  mkdirSync(dirname(CONTROL_SOCKET), { recursive: true });
  createServer({ allowHalfOpen: true }, callHost).listen(CONTROL_SOCKET, () => {
    // The guest ends with its agent, so from here on a mistake with one connection must cost only that connection.
    process.on('uncaughtException', (error) => console.error(error));
    process.stderr.on('error', () => {});
  });

  return (wire) => {
    const mux = new Mux(wire, { side: 'guest', route, maxIncoming: MAX_STREAMS });
    void mux.ready
      .then(() => {
        channels.add(mux);
        return mux.closed;
      })
      .catch(() => {})
      .then(() => channels.delete(mux));
  };
}

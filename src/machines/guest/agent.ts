import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { dirname } from 'node:path';
// The agent. Its init must reap orphans, which Node cannot do,
// and give it a listening socket as descriptor 3. Each connection to that socket is a channel from the host.
import { shellWords } from '../../host/shell.ts';
import { Mux } from '../mux/mux.ts';
import { CONTROL_SOCKET } from '../plan.ts';
import { join } from './connections.ts';
import { route } from './routes.ts';

const MAX_STREAMS = 1024;

/** Oldest first. An older one may be dead without our knowing yet. */
const channels = new Set<Mux>();

function attach(wire: Socket): void {
  const mux = new Mux(wire, { side: 'guest', route, maxIncoming: MAX_STREAMS });
  void mux.ready
    .then(() => {
      channels.add(mux);
      return mux.closed;
    })
    .catch(() => {})
    .then(() => channels.delete(mux));
}

function callHost(caller: Socket): void {
  const hangUp = () => caller.destroy();
  caller.on('error', hangUp);
  const newest = [...channels].at(-1);
  if (newest) newest.open('control').then((host) => join(caller, host), hangUp);
  else hangUp();
}

/** A Node that brings its own libraries finds them by a variable which other programs must not get. */
function installTool(): void {
  const libraries = `LD_LIBRARY_PATH=${process.env.LD_LIBRARY_PATH ?? ''}`;
  const command = shellWords('env', libraries, ...process.argv.slice(0, 2));
  writeFileSync(`${dirname(process.execPath)}/tender-guest`, `#!/bin/sh\nexec ${command} "$@"\n`, {
    mode: 0o755,
  });
}

installTool();
mkdirSync(dirname(CONTROL_SOCKET), { recursive: true });
createServer({ allowHalfOpen: true }, callHost).listen(CONTROL_SOCKET);
createServer(attach).listen({ fd: 3 }, () => {
  // The guest ends with its agent, so from here on a mistake with one connection must cost only that connection.
  process.on('uncaughtException', (error) => console.error(error));
  process.stderr.on('error', () => {});
});

// One sshd for each connection. One that listened would have to be started again for each clone's key.
import type { ChildProcess } from 'node:child_process';
import { closeSync, constants, openSync, writeSync } from 'node:fs';
import { Duplex } from 'node:stream';
import { SSHD_GATE } from '../../vm-protocol.ts';
import { join } from '../connections.ts';
import { launch } from '../processes.ts';

/**
 * Starts the first login's sshd now, in the template, where it waits to read its settings from a FIFO. It has no key yet,
 * and reseeds from the kernel before the key exchange. Returns what lets it go on, and gives the function that serves a
 * connection.
 */
export function prepareSshd(): () => (stream: Duplex) => void {
  let first: ChildProcess | undefined = start('-g', '0', '-f', SSHD_GATE);
  let isWaiting = true;
  first.once('exit', () => (first = undefined));

  function serve(stream: Duplex): void {
    const { stdin, stdout } = first ?? start();
    first = undefined;
    if (stdin && stdout) join(stream, Duplex.from({ readable: stdout, writable: stdin }));
    else stream.destroy();
  }

  return () => {
    if (isWaiting && !openGate()) {
      first?.kill();
      first = undefined;
    }
    isWaiting = false;
    return serve;
  };
}

function start(...flags: string[]): ChildProcess {
  return launch('/usr/sbin/sshd', ['-i', ...flags], { stdio: ['pipe', 'pipe', 'ignore'] }).on(
    'error',
    () => {},
  );
}

function openGate(): boolean {
  try {
    const gate = openSync(SSHD_GATE, constants.O_WRONLY | constants.O_NONBLOCK);
    writeSync(gate, 'Include /etc/ssh/sshd_config\n');
    closeSync(gate);
    return true;
  } catch {
    // Nobody is reading.
    return false;
  }
}

// The agent of a VM. It is started in the template, so each clone finds it running.
import { once } from 'node:events';
import { createServer } from 'node:net';
import { Duplex } from 'node:stream';
import { readJson } from '../../mux/json.ts';
import type { Route } from '../../mux/mux.ts';
import {
  AGENT_SOCKET,
  GUEST_FOLDER,
  type Identity,
  REHEARSAL_TARGET,
  VSOCK_PORT,
  WAKE_TARGET,
} from '../../vm-protocol.ts';
import { startAgent } from '../agent.ts';
import { join } from '../connections.ts';
import { exitOf, launch } from '../processes.ts';
import { routes } from '../routes.ts';
import { hostKey, prepareIdentity } from './identity.ts';
import { findSerialPort, serveSerial } from './serial.ts';

const MAX_IDENTITY_BYTES = 16 * 1024;

export async function runVmAgent(): Promise<void> {
  const assume = prepareIdentity();
  const awake = routes({ hostKey, load: async () => serveSsh });
  let isAwake = false;

  async function wake(stream: Duplex): Promise<void> {
    await assume((await readJson(stream, MAX_IDENTITY_BYTES)) as Identity);
    isAwake = true;
  }

  const route: Route = async (target) => {
    if (target === REHEARSAL_TARGET) return answering(rehearse);
    if (isAwake) return awake(target);
    return target === WAKE_TARGET ? answering(wake) : undefined;
  };

  const attach = startAgent(route);
  const serialPort = findSerialPort();
  if (serialPort) return serveSerial(serialPort, attach);
  await once(createServer(attach).listen(AGENT_SOCKET), 'listening');
  const relay = [`VSOCK-LISTEN:${VSOCK_PORT},fork`, `UNIX-CONNECT:${AGENT_SOCKET}`];
  throw new Error(`socat ended with ${await exitOf(launch('socat', relay, { stdio: 'inherit' }))}`);
}

/** Replies with `true` once `work` is done. */
function answering(work: (stream: Duplex) => Promise<void>): (stream: Duplex) => void {
  return (stream) =>
    void work(stream).then(
      () => stream.end('true'),
      (error: unknown) => {
        console.error(error);
        stream.destroy();
      },
    );
}

async function rehearse(stream: Duplex): Promise<void> {
  stream.resume();
  const exit = await exitOf(
    launch('/bin/sh', [`${GUEST_FOLDER}/rehearse`], { stdio: ['ignore', 'ignore', 'inherit'] }),
  );
  if (exit !== 0) throw new Error(`the rehearsal ended with ${exit}`);
}

/** One sshd for each connection. One that listened would have to be started again for the clone's key. */
function serveSsh(stream: Duplex): void {
  const sshd = launch('/usr/sbin/sshd', ['-i'], { stdio: ['pipe', 'pipe', 'ignore'] });
  sshd.on('error', () => stream.destroy());
  if (sshd.stdin && sshd.stdout) join(stream, Duplex.from({ readable: sshd.stdout, writable: sshd.stdin }));
}

// The agent of a VM. It is started in the template, so each clone finds it running.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import type { Duplex } from 'node:stream';
import { readJson } from '../../mux/json.ts';
import type { Route } from '../../mux/mux.ts';
import {
  AGENT_SOCKET,
  GUEST_FOLDER,
  type Identity,
  FORGET_TARGET,
  VSOCK_PORT,
  WAKE_TARGET,
} from '../../vm-protocol.ts';
import { startAgent } from '../agent.ts';
import { exitOf, launch } from '../processes.ts';
import { routes } from '../routes.ts';
import { hostKey, prepareIdentity } from './identity.ts';
import { findSerialPort, serveSerial } from './serial.ts';
import { prepareSshd } from './sshd.ts';

const MAX_IDENTITY_BYTES = 16 * 1024;

export async function runVmAgent(): Promise<void> {
  let life = await newLife();
  const route: Route = async (target) => {
    if (target !== FORGET_TARGET) return life(target);
    return answering(async (stream) => {
      stream.resume();
      const exit = await exitOf(launch('/bin/sh', [`${GUEST_FOLDER}/forget`], { stdio: 'inherit' }));
      if (exit !== 0) throw new Error(`the rehearsal ended with ${exit}`);
      life = await newLife();
    });
  };

  const attach = startAgent(route);
  const serialPort = findSerialPort();
  if (serialPort) return serveSerial(serialPort, attach);
  await once(createServer(attach).listen(AGENT_SOCKET), 'listening');
  // Not by `launch`, which would make it the first to be killed for memory.
  const relay = [`VSOCK-LISTEN:${VSOCK_PORT},fork`, `UNIX-CONNECT:${AGENT_SOCKET}`];
  throw new Error(`socat ended with ${await exitOf(spawn('socat', relay, { stdio: 'inherit' }))}`);
}

/** Refuses all else until it has been woken. */
async function newLife(): Promise<Route> {
  const [sshd, assume] = [prepareSshd(), await prepareIdentity()];
  let awake: Route | undefined;
  async function wake(stream: Duplex): Promise<void> {
    await assume((await readJson(stream, MAX_IDENTITY_BYTES)) as Identity);
    awake = routes({ hostKey, load: async () => sshd() });
  }
  return async (target) => awake?.(target) ?? (target === WAKE_TARGET ? answering(wake) : undefined);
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

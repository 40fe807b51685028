import type { Socket } from 'node:net';
import { backoff, delay, MINUTE, SECOND, systemClock } from '../../host/clock.ts';
import { connectUnix } from '../../host/streams.ts';
import { VSOCK_PORT } from '../vm-protocol.ts';

/** A boot of the full image, on a busy host. */
const DEADLINE = 3 * MINUTE;

/** Firecracker's line, and the first byte of the agent's greeting. */
const ANSWER = /^OK \d{1,10}\n(?=.)/s;
const LONGEST_LINE = 14;

/**
 * Connects to a guest's agent. Firecracker closes the connection while nobody listens in the guest. A clone resets
 * its connections as it resumes, and one that meets that reset may never be answered, even after `OK`:
 * https://github.com/firecracker-microvm/firecracker/pull/5688. So an attempt counts only once the agent has spoken.
 * Throws `ECONNREFUSED` once Firecracker has gone.
 */
export async function connectVsock(path: string): Promise<Socket> {
  const deadline = performance.now() + DEADLINE;
  for (let attempt = 0, silences = 0; performance.now() < deadline; attempt++) {
    const socket = await connectUnix(path);
    const outcome = await knock(socket, backoff(silences, SECOND / 2, 30 * SECOND));
    if (outcome === 'Answered') return socket;
    socket.destroy();
    if (outcome === 'Silent') silences++;
    else await delay(systemClock, backoff(attempt / 4, 2, 100));
  }
  throw new Error('its agent did not answer');
}

type Outcome = 'Answered' | 'Closed' | 'Silent';

function knock(socket: Socket, patience: number): Promise<Outcome> {
  return new Promise((resolve) => {
    let heard = Buffer.alloc(0);
    const cancel = systemClock.after(patience, () => settle('Silent'));
    const closed = () => settle('Closed');
    function settle(outcome: Outcome): void {
      cancel();
      socket.pause().off('data', listen).off('end', closed);
      resolve(outcome);
    }
    function listen(chunk: Buffer): void {
      heard = Buffer.concat([heard, chunk]);
      const line = ANSWER.exec(heard.toString('latin1'))?.[0];
      if (line) {
        settle('Answered');
        socket.unshift(heard.subarray(line.length));
      } else if (heard.length > LONGEST_LINE) closed();
    }
    socket.on('data', listen).on('end', closed).on('error', closed).write(`CONNECT ${VSOCK_PORT}\n`);
  });
}

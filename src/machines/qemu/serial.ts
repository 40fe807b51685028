import { randomBytes } from 'node:crypto';
import type { Socket } from 'node:net';
import { MINUTE, systemClock } from '../../host/clock.ts';
import { connectUnix } from '../../host/streams.ts';
import { SERIAL_MARK, SERIAL_NONCE_LENGTH } from '../vm-protocol.ts';

/** A boot of the full image under emulation, on a busy host. */
const DEADLINE = 3 * MINUTE;

/** Connects to a guest's serial port, and skips whatever the guest still had to say to the caller before. */
export async function connectSerial(path: string): Promise<Socket> {
  const socket = await connectUnix(path);
  const mark = SERIAL_MARK + randomBytes(SERIAL_NONCE_LENGTH / 2).toString('hex');
  const cancel = systemClock.after(DEADLINE, () => socket.destroy());
  return new Promise<Socket>((resolve, reject) => {
    let heard = Buffer.alloc(0);
    function listen(chunk: Buffer): void {
      heard = Buffer.concat([heard.subarray(-mark.length), chunk]);
      const at = heard.indexOf(mark);
      if (at < 0) return;
      socket.pause().off('data', listen).off('end', fail).off('close', fail);
      socket.unshift(heard.subarray(at + mark.length));
      resolve(socket);
    }
    function fail(): void {
      socket.destroy();
      reject(new Error('its agent did not answer'));
    }
    socket.on('data', listen).on('error', fail).on('end', fail).on('close', fail).write(mark);
  }).finally(cancel);
}

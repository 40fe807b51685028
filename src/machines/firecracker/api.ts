import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import type { Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { backoff, delay, MINUTE, systemClock } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import { connectUnix, nobodyListens } from '../../host/streams.ts';

const START_DEADLINE = MINUTE;
/** A snapshot writes and syncs the whole of the guest's memory. */
const CALL_DEADLINE = 10 * MINUTE;

/** Firecracker's API: JSON over HTTP on a unix socket. */
export class Api {
  readonly #path: string;
  readonly #isRunning: () => boolean;

  /** Calls wait for the socket to appear, for as long as `isRunning`. */
  constructor(path: string, isRunning: () => boolean) {
    this.#path = path;
    this.#isRunning = isRunning;
  }

  put(path: string, body: object): Promise<void> {
    return this.#call('PUT', path, body);
  }

  patch(path: string, body: object): Promise<void> {
    return this.#call('PATCH', path, body);
  }

  async #call(method: string, path: string, body: object): Promise<void> {
    const socket = await this.#connect();
    socket.setTimeout(CALL_DEADLINE, () => socket.destroy());
    const headers = { 'Content-Type': 'application/json', Accept: 'application/json' };
    const call = request({ method, path, headers, createConnection: () => socket }).on('error', () => {});
    const { status, answer } = await once(call.end(JSON.stringify(body)), 'response')
      .then(async (events) => {
        const response = events[0] as IncomingMessage;
        return { status: response.statusCode, answer: await text(response) };
      })
      .catch((cause: unknown) => {
        throw new Error(`Firecracker did not answer ${method} ${path}: ${messageOf(cause)}`, { cause });
      })
      .finally(() => socket.destroy());
    if (status !== 204)
      throw new Error(`Firecracker refused ${method} ${path}: ${faultIn(answer) ?? status}`);
  }

  /** It binds the socket itself, and tells nobody when. */
  async #connect(): Promise<Socket> {
    const deadline = performance.now() + START_DEADLINE;
    for (let look = 0; performance.now() < deadline; look++) {
      try {
        return await connectUnix(this.#path);
      } catch (error) {
        if (!nobodyListens(error)) throw error;
      }
      if (!this.#isRunning()) throw new Error('Firecracker is not running');
      await delay(systemClock, backoff(look / 8, 1, 100));
    }
    throw new Error('Firecracker did not open its API within a minute');
  }
}

function faultIn(answer: string): string | undefined {
  try {
    return (JSON.parse(answer) as { fault_message?: string }).fault_message;
  } catch {
    return undefined;
  }
}

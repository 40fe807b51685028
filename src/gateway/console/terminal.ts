import type { Duplex } from 'node:stream';
import type { ClientChannel } from 'ssh2';
import type { WebSocket } from 'ws';
import { checkBody } from '../../apiserver/body.ts';
import { statusOf } from '../../apiserver/errors.ts';
import { parseJson } from '../../atproto/json.ts';
import { SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import * as z from '../../host/zod.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import type { TerminalMessage, TerminalRequest } from '../../kinds/console.ts';
import { expectMachine, wantsRelease } from '../../kinds/contract-phase.ts';
import { logInOver } from '../../requester/log-in.ts';
import type { Premises } from '../context.ts';
import { enforceWindows, pace } from '../ssh/wire.ts';
import type { Caller } from './caller.ts';
import { objectOf } from './objects.ts';

/** Output that the page has not drawn yet. */
const WINDOW_BYTES = 256 * 2 ** 10;
/** Input that the guest has not read yet. To stop reading the page would stop its acknowledgements too. */
const MAX_UNREAD_BYTES = 4 * 2 ** 20;

const LOGIN_TIME = 60 * SECOND;

const cells = z.coerce.number().int().min(1).max(10_000);
const opening = z.object({ cols: cells.default(80), rows: cells.default(24), uid: z.string().optional() });
const request: z.ZodType<TerminalRequest> = z.discriminatedUnion('type', [
  z.object({ type: z.literal('resize'), cols: cells, rows: cells }),
  z.object({ type: z.literal('ack'), bytes: z.int().min(0) }),
]);

interface Shell {
  shell: ClientChannel;
  /** The connection that it is a channel of. */
  stream: Duplex;
}

/** Joins a socket to a login shell, until either ends. A page cannot read a refused upgrade, so failures are messages. */
export function terminal(premises: Premises, caller: Caller, name: string, query: URLSearchParams) {
  async function openShell(signal: AbortSignal): Promise<Shell> {
    const { uid, ...size } = checkBody(Object.fromEntries(query), opening);
    const contract = await objectOf(caller, ComputeContract, name, uid);
    expectMachine(contract);
    if (contract.status.phase !== 'Held' || wantsRelease(contract))
      throw new TenderError(
        'NotHeld',
        `"${name}" has no machine to log in to: it is ${contract.status.phase}`,
      );
    const requester = await premises.requesterOf(caller.workspace);
    const stream = await requester.dial(contract, 22);
    if (signal.aborted) stream.destroy();
    signal.throwIfAborted();
    signal.addEventListener('abort', () => stream.destroy());
    const client = await logInOver(stream, contract, requester.sshKey.privateKey);
    // Whoever is root in the guest can put any server there.
    enforceWindows(client, stream);
    pace(stream, client, stream);
    return new Promise((resolve, reject) => {
      client.shell({ term: 'xterm-256color', ...size }, (error, channel) =>
        error
          ? reject(new TenderError('NoShell', `"${name}" gave no shell: ${error.message}`))
          : resolve({ shell: channel, stream }),
      );
    });
  }

  return async (socket: WebSocket, signal: AbortSignal): Promise<void> => {
    const tell = (message: TerminalMessage) => socket.send(JSON.stringify(message));
    let cancel = () => {};
    const late = new Promise<never>((_, reject) => {
      const next = 'Open the terminal again.';
      const error = new TenderError('Timeout', `"${name}" gave no shell within a minute`, { next });
      cancel = premises.runtime.clock.after(LOGIN_TIME, () => reject(error));
    });
    // What is typed during the login waits. So does the news that the page has gone, hence the deadline.
    socket.pause();
    try {
      const ending = carry(socket, await Promise.race([openShell(signal), late]).finally(cancel));
      tell({ type: 'ready' });
      socket.resume();
      tell({ type: 'exit', ...(await ending) });
    } catch (error) {
      const { reason, message, details } = statusOf(error);
      tell({ type: 'error', reason, message, next: details.next });
      socket.resume();
    }
  };
}

function carry(socket: WebSocket, { shell, stream }: Shell): Promise<{ code?: number; signal?: string }> {
  return new Promise((resolve, reject) => {
    let undrawn = 0;
    let ending = {};
    // A page could acknowledge what it has not read, so what waits in the socket counts too.
    const flow = () =>
      Math.max(undrawn, socket.bufferedAmount) < WINDOW_BYTES ? shell.resume() : shell.pause();
    shell.stderr.resume();
    shell
      .on('data', (bytes: Buffer) => {
        undrawn += bytes.length;
        socket.send(bytes, flow);
        flow();
      })
      .on('exit', (code: number | null, signal?: string) => (ending = { code: code ?? undefined, signal }))
      .on('error', reject)
      .on('close', () => resolve(ending));

    function hear(data: Buffer, isBinary: boolean): void {
      if (shell.writableLength + stream.writableLength > MAX_UNREAD_BYTES)
        throw new TenderError('TooMuchInput', 'the machine has left 4 MiB of input unread', {
          next: 'Open another terminal, and copy large files with scp.',
        });
      if (isBinary) {
        if (shell.writable) shell.write(data);
        return;
      }
      const message = checkBody(parseJson(data.toString()), request);
      if (message.type === 'resize') return shell.setWindow(message.rows, message.cols, 0, 0);
      undrawn = Math.max(0, undrawn - message.bytes);
      flow();
    }
    socket.once('close', () => resolve(ending));
    socket.on('message', (data: Buffer, isBinary) => {
      try {
        hear(data, isBinary);
      } catch (error) {
        reject(error);
      }
    });
  });
}

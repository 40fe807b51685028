import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { MINUTE } from '../../host/clock.ts';
import { connectUnix } from '../../host/streams.ts';
import * as z from '../../host/zod.ts';

const Message = z.object({
  return: z.unknown().optional(),
  error: z.object({ desc: z.string() }).optional(),
  event: z.string().optional(),
  data: z.object({ status: z.unknown().optional() }).optional(),
});
type Message = z.output<typeof Message>;

/** QEMU's control protocol, one command at a time. */
export class Qmp {
  readonly #socket: Socket;
  readonly #lines: AsyncIterator<string>;
  /** The last that QEMU has said of a migration. */
  #migration: unknown;

  private constructor(socket: Socket) {
    this.#socket = socket;
    const lines = createInterface({ input: socket }).on('error', () => {});
    socket.on('close', () => lines.close()).setTimeout(2 * MINUTE, () => socket.destroy());
    this.#lines = lines[Symbol.asyncIterator]();
  }

  /** Runs `work` on a connection, and closes it. */
  static async session(path: string, work: (qmp: Qmp) => Promise<void>): Promise<void> {
    const qmp = new Qmp(await connectUnix(path));
    try {
      await qmp.run('qmp_capabilities');
      await work(qmp);
    } finally {
      qmp.#socket.destroy();
    }
  }

  async run(execute: string, args?: object): Promise<void> {
    this.#socket.write(`${JSON.stringify({ execute, arguments: args })}\n`);
    for (;;) {
      const { return: result, error } = await this.#next();
      if (error) throw new Error(`QEMU refused ${execute}: ${error.desc}`);
      if (result !== undefined) return;
    }
  }

  /** Moves the devices' state, and leaves the memory in the file that backs it. */
  async migrate(command: 'migrate' | 'migrate-incoming', uri: string): Promise<void> {
    const capabilities = ['x-ignore-shared', 'events'].map((capability) => ({ capability, state: true }));
    await this.run('migrate-set-capabilities', { capabilities });
    await this.run(command, { uri });
    while (this.#migration !== 'completed') {
      if (this.#migration === 'failed') throw new Error(`QEMU failed to ${command}`);
      await this.#next();
    }
  }

  async #next(): Promise<Message> {
    const line = await this.#lines.next();
    if (line.done) throw new Error('QEMU hung up');
    const message = parseMessage(line.value);
    if (message.event === 'MIGRATION') this.#migration = message.data?.status;
    return message;
  }
}

/** A QEMU that is killed while it writes leaves half a line. */
function parseMessage(line: string): Message {
  try {
    return Message.parse(JSON.parse(line));
  } catch {
    throw new Error('QEMU sent something that is not QMP');
  }
}

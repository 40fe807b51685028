import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { openSync, read, writeSync } from 'node:fs';
import type { Duplex } from 'node:stream';
import { promisify } from 'node:util';
import { isIPv4, readPackets } from '../../packets.ts';
import { drained } from '../connections.ts';
import { exitOf } from '../processes.ts';
import { env } from './programs.ts';

const DEVICE = '/dev/net/tun';
const LARGEST_PACKET = 65_535;

/** Node has no ioctl. This one is TUNSETIFF, with IFF_TUN and IFF_NO_PI, on the descriptor that we share. */
const ATTACH = 'ioctl(STDIN, 0x400454ca, my $request = pack("a16 s x22", $ARGV[0], 0x1001)) or die "$!\\n"';

/** A network interface whose packets go to one stream at a time, and are dropped while there is none. */
export class Tun {
  readonly #descriptor: number;
  #stream: Duplex | undefined;

  static async open(name: string): Promise<Tun> {
    const descriptor = openSync(DEVICE, 'r+');
    const perl = spawn('perl', ['-e', ATTACH, name], { env, stdio: [descriptor, 'ignore', 'inherit'] });
    if ((await exitOf(perl)) !== 0) throw new Error(`cannot make the interface ${name}`);
    return new Tun(descriptor);
  }

  private constructor(descriptor: number) {
    this.#descriptor = descriptor;
    void this.#send();
  }

  /** Resolves when the stream has closed. */
  async carry(stream: Duplex): Promise<void> {
    this.#stream = stream;
    readPackets(stream, (packet) => {
      try {
        writeSync(this.#descriptor, packet);
      } catch {
        // The interface is down, or the kernel will not have the packet.
      }
    });
    if (!stream.destroyed) await once(stream, 'close');
  }

  /** While the stream is full the kernel holds the packets, and so slows their senders down. */
  async #send(): Promise<void> {
    const [buffer, readInto] = [Buffer.alloc(LARGEST_PACKET), promisify(read)];
    for (;;) {
      const { bytesRead } = await readInto(this.#descriptor, buffer, 0, buffer.length, null);
      const [packet, stream] = [Buffer.from(buffer.subarray(0, bytesRead)), this.#stream];
      if (!stream?.writable || !isIPv4(packet)) continue;
      if (!stream.write(packet) && stream.writableLength > 4 * LARGEST_PACKET) await drained(stream);
    }
  }
}

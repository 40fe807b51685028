// What the processes of the tunnel's benchmark have in common.
import { randomBytes } from 'node:crypto';
import { type Duplex, Readable } from 'node:stream';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { TunnelIdentity } from '../src/net/tunnel/identity.ts';

export const MiB = 2 ** 20;
export const TRANSFER = 128 * MiB;
const CHUNK = randomBytes(64 * 1024);

/** A guest's ports: it sends a transfer, takes one and answers with its size, or dawdles. */
export const PORTS = { source: 1, sink: 2, slow: 3 };

export const [RENTER, SELLER] = ['did:example:renter', 'did:example:seller'];

/** The handshake is over before anything is timed, so it has nothing to prove. */
export const nameOnly = (did: string): TunnelIdentity => ({
  did,
  prove: async () => null,
  verify: async () => {},
});

/** The tunnel's cipher, and like the tunnel no certificate. */
export const BARE_TLS = { minVersion: 'TLSv1.3', ciphers: 'TLS_AES_128_GCM_SHA256' } as const;
export const BARE_KEY = Buffer.alloc(32, 1);

/** Gives `size` bytes, in the pieces that a socket would. */
export function source(size: number): Readable {
  let left = size;
  return new Readable({
    read() {
      this.push(left > 0 ? CHUNK : null);
      left -= CHUNK.length;
    },
  });
}

/** Reads to the end, and says how much there was. */
export function count(stream: Readable): Promise<number> {
  let size = 0;
  return new Promise((resolve, reject) => {
    stream.on('data', (chunk: Buffer) => (size += chunk.length));
    stream.once('end', () => resolve(size)).once('error', reject);
  });
}

/** Writes all that `stream` will take, and reads 160 KiB a second. */
export function dawdle(stream: Duplex): void {
  source(Infinity).pipe(stream);
  const sip = setInterval(() => stream.read(16 * 1024), 100);
  stream.on('error', () => {}).once('close', () => clearInterval(sip));
}

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc') as () => void;

export function residentMiB(): number {
  collectGarbage();
  return process.memoryUsage.rss() / MiB;
}

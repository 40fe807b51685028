import { Duplex } from 'node:stream';
import { connect, createServer, type SecureContextOptions, type TLSSocket } from 'node:tls';
import type { WebSocket } from 'ws';
import { sha256 } from '../../host/hash.ts';
import type { Challenge } from './identity.ts';

export const MAX_MESSAGE_BYTES = 256 * 1024;

/**
 * TLS 1.3 has no anonymous mode, and a pre-shared key that everyone knows amounts to one. Secrecy comes from
 * the ephemeral key exchange, which OpenSSL insists on with a PSK. Identity comes from the proofs that follow.
 */
const PSK_IDENTITY = 'tender-tunnel';
const PSK = sha256(PSK_IDENTITY);

const OPTIONS = {
  minVersion: 'TLSv1.3',
  ciphers: 'TLS_AES_128_GCM_SHA256',
  ecdhCurve: 'X25519',
  // An empty list spares loading the system's roots, which is slow.
  ca: [],
} satisfies SecureContextOptions;

/** Runs a TLS handshake inside `socket`. Nobody is authenticated by it. */
export function encrypt(socket: WebSocket, role: Challenge['role']): Promise<TLSSocket> {
  return new Promise((resolve, reject) => {
    socket.once('close', () => reject(new Error('the connection was lost')));
    if (role === 'server') {
      createServer({ ...OPTIONS, pskCallback: () => PSK })
        .on('secureConnection', (tls) => resolve(tls.on('error', reject)))
        .on('tlsClientError', reject)
        .emit('connection', byteStream(socket));
    } else {
      const tls = connect({
        ...OPTIONS,
        socket: byteStream(socket),
        pskCallback: () => ({ identity: PSK_IDENTITY, psk: PSK }),
        rejectUnauthorized: false,
        checkServerIdentity: () => undefined,
      });
      tls.on('secureConnect', () => resolve(tls)).on('error', reject);
    }
  });
}

export function channelBinding(tls: TLSSocket): string {
  return tls.exportKeyingMaterial(32, 'EXPORTER-Channel-Binding', Buffer.alloc(0)).toString('hex');
}

/** Unlike the stream that `ws` offers, this one joins small writes and splits those too large for the peer. */
function byteStream(socket: WebSocket): Duplex {
  const stream = new Duplex({
    readableHighWaterMark: MAX_MESSAGE_BYTES,
    read: () => socket.resume(),
    writev(writes, done) {
      const chunks = writes.map(({ chunk }): Buffer => chunk);
      // Bulk data comes one chunk at a time, and `concat` would copy even that.
      let rest = chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks);
      for (; rest.length > MAX_MESSAGE_BYTES; rest = rest.subarray(MAX_MESSAGE_BYTES)) {
        send(socket, rest.subarray(0, MAX_MESSAGE_BYTES));
      }
      // A failed send closes the socket, and that is where it is reported.
      send(socket, rest, () => done());
    },
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  });
  socket.on('message', (data) => {
    if (!stream.push(data)) socket.pause();
  });
  socket.once('close', () => stream.destroy());
  return stream;
}

/** The part of `ws` that makes and writes frames. It is bundled, so its version is the one tested. */
interface Framing {
  _isServer: boolean;
  _sender: {
    constructor: { frame(data: Buffer, options: object): Buffer[] };
    sendFrame(parts: Buffer[], done?: () => void): void;
  };
}

/** As `socket.send`, which would mask a copy. TLS has made these bytes for us alone, so they are masked in place. */
function send(socket: WebSocket, bytes: Buffer, done?: () => void): void {
  const { _isServer: isServer, _sender: sender } = socket as unknown as Framing;
  if (isServer || socket.readyState !== socket.OPEN) return socket.send(bytes, done);
  sender.sendFrame(
    sender.constructor.frame(bytes, { fin: true, opcode: 2, mask: true, readOnly: false }),
    done,
  );
}

// What ssh2 has no public way to do. Everything here reaches into its internals.
import type { Duplex } from 'node:stream';
import type { Client, Connection } from 'ssh2';
import { sized, uint32 } from '../../host/ssh-wire.ts';
import { MiB } from '../../kinds/quantity.ts';

const DISCONNECT = 1;
const USERAUTH_BANNER = 53;
const BY_APPLICATION = 11;

/** Twice a channel's window. */
const MAX_UNSENT = 4 * MiB;
const MAX_HELD_FOR_REKEY = 32 * MiB;
/** Far over what is granted at once, but ssh2 never forgets a session that was closed with no program. */
const MAX_REMEMBERED_CHANNELS = 2048;

interface Inbound {
  incoming?: { window: number };
  /** A session's. */
  _channel?: Inbound;
}

interface Internals {
  _chanMgr: { _channels: Record<number, Inbound | undefined> };
  _protocol: {
    _kexinit?: Buffer;
    /** What waits for a key exchange to end. */
    _queue?: Buffer[];
    _cipher: { encrypt(packet: Buffer): void };
    _packetRW: {
      write: { allocStart: number; alloc(size: number): Buffer; finalize(packet: Buffer): Buffer };
    };
  };
}

const inside = (peer: Client | Connection) => peer as unknown as Internals;

/** Text that ssh shows on stderr before it has logged in. ssh2 can send only one, fixed before it knows the user. */
export function sendBanner(client: Connection, text: string): void {
  send(client, USERAUTH_BANNER, sized(text), sized(''));
}

/** A disconnect with a reason, which ssh shows even if it has no session. */
export function sendFarewell(client: Connection, text: string): void {
  send(client, DISCONNECT, uint32(BY_APPLICATION), sized(text), sized(''));
}

function send(client: Connection, type: number, ...fields: Buffer[]): void {
  const protocol = inside(client)._protocol;
  if (protocol._kexinit) return;
  try {
    const payload = Buffer.concat([Buffer.of(type), ...fields]);
    const { write } = protocol._packetRW;
    const packet = write.alloc(payload.length);
    packet.set(payload, write.allocStart);
    protocol._cipher.encrypt(write.finalize(packet));
  } catch {
    // The connection has just ended.
  }
}

/**
 * Bounds what reading from `socket` can pile up on the way to `peer`, whose own socket is `outlet`. ssh2 heeds only
 * the windows that its peer states, and would hold any amount for one that stated a huge window and read nothing.
 */
export function pace(socket: Duplex, peer: Client | Connection, outlet: Duplex): void {
  const resume = () => socket.resume();
  socket.on('data', () => {
    const held = inside(peer)._protocol._queue?.reduce((sum, { length }) => sum + length, 0) ?? 0;
    if (held > MAX_HELD_FOR_REKEY) return void outlet.destroy();
    if (outlet.writableLength <= MAX_UNSENT || socket.isPaused()) return;
    socket.pause();
    outlet.once('drain', resume);
  });
}

/** Hangs up on a peer that sends more than its window, all of which ssh2 would keep. */
export function enforceWindows(peer: Client | Connection, socket: Duplex): void {
  socket.on('data', () => {
    const channels = Object.values(inside(peer)._chanMgr._channels);
    if (channels.length > MAX_REMEMBERED_CHANNELS) socket.destroy();
    if (channels.some((each) => ((each?._channel ?? each)?.incoming?.window ?? 0) < 0)) socket.destroy();
  });
}

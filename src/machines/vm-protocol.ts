// What the host and the agent of a VM agree on, beyond the guest channel.

/** The first thing asked of a clone. Until it is answered, the agent refuses all else. */
export const WAKE_TARGET = 'wake';

/** What a clone must not share with its template. */
export interface Identity {
  /** For the kernel's generator, in hex. */
  seed: string;
  /** Milliseconds since the epoch. */
  now: number;
  hostname: string;
  hostKey: { type: string; publicKey: string; privateKey: string };
}

/** Ends a rehearsal: the guest drops its identity and the plan's files, and waits to be woken again. */
export const FORGET_TARGET = 'forget';

/** The virtio-serial port on which QEMU's guests are reached. */
export const SERIAL_PORT = 'tender.channel';

/** A serial port has no connections. A write of this and a nonce begins one, and the guest writes the same back. */
export const SERIAL_MARK = 'tender-serial/1 ';
export const SERIAL_NONCE_LENGTH = 32;

/** Firecracker's guests are reached by vsock on this port, which socat joins to the agent's socket. */
export const VSOCK_PORT = 1024;
export const AGENT_SOCKET = '/run/tender/agent.sock';

export const GUEST_FOLDER = '/usr/lib/tender';

/** A FIFO, made at boot. */
export const SSHD_GATE = '/run/tender/sshd.gate';

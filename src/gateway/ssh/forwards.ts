import type { Channel, Connection, ServerChannel } from 'ssh2';
import { splice } from '../../host/streams.ts';
import { Conduit } from '../../machines/guest/ssh/conduit.ts';
import type { Guest } from './reach.ts';

/** Takes one of a connection's places for a channel, and returns what gives it back. Undefined if none is left. */
export type Reserve = () => (() => void) | undefined;

type Open = (opened: (error: Error | undefined, channel: Channel) => void) => void;

/** ssh2 passes none when the client wants no reply. */
type Reply = ((port?: number) => void) | undefined;

/** Carries `-L`, `-D`, `-W` and `-R`. The guest dials and listens: the gateway itself does neither. */
export function carryForwards(
  client: Connection,
  reached: Promise<Guest | undefined>,
  reserve: Reserve,
): void {
  /** Grants a channel that one side asks for, once the other has granted its like. */
  function bridge(accept: () => Channel, reject: () => void, opener: (guest: Guest) => Open): void {
    const free = reserve();
    if (!free) return reject();
    const refuse = () => {
      free();
      quietly(reject);
    };
    withGuest(refuse, (guest) =>
      opener(guest)((error, channel) => {
        if (error) return refuse();
        const far = new Conduit(channel as ServerChannel).once('close', free);
        if (!quietly(() => splice(new Conduit(accept() as ServerChannel), far))) far.destroy();
      }),
    );
  }

  function withGuest(refuse: () => void, use: (guest: Guest) => void): void {
    void reached.then((guest) => guest && quietly(() => use(guest))).then((used) => used || refuse());
  }

  client.on('tcpip', (accept, reject, { srcIP, srcPort, destIP, destPort }) =>
    bridge(
      accept,
      reject,
      (guest) => (opened) => guest.client.forwardOut(srcIP, srcPort, destIP, destPort, opened),
    ),
  );

  void reached.then((guest) =>
    guest?.client.on('tcp connection', ({ srcIP, srcPort, destIP, destPort }, accept, reject) =>
      bridge(accept, reject, () => (opened) => client.forwardOut(destIP, destPort, srcIP, srcPort, opened)),
    ),
  );

  client.on('request', (accept: Reply, reject: Reply, name: string, { bindAddr, bindPort }) => {
    const free = (name === 'tcpip-forward' || name === 'cancel-tcpip-forward') && reserve();
    if (!free) return reject?.();
    const answer = (error?: Error | null, port?: number) => {
      free();
      quietly(() => (error ? reject?.() : accept?.(port)));
    };
    withGuest(
      () => answer(new Error('there is no machine')),
      (guest) =>
        guest.client[name === 'tcpip-forward' ? 'forwardIn' : 'unforwardIn'](bindAddr, bindPort, answer),
    );
  });
}

/** ssh2 throws at any use of a connection that has ended. Returns whether it did not. */
function quietly(use: () => void): boolean {
  try {
    use();
    return true;
  } catch {
    return false;
  }
}

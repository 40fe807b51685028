import { randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import type { Connection, Endpoint, Incoming } from '@number0/iroh';
import { delay, SECOND, systemClock } from '../../host/clock.ts';
import { collectGarbage } from '../../host/garbage.ts';
import type { IrohSettings } from '../../kinds/iroh.ts';
import { endpointBuilder, hasRelays, type Iroh, loadIroh, within } from './endpoint.ts';
import { acceptPipe, ALPN, HANDSHAKE_TIMEOUT, hangUp } from './pipe.ts';

const MAX_CONNECTIONS = 128;
const MAX_STREAMS = 16n;
const RELAY_TIMEOUT = 10 * SECOND;
const REBIND_ATTEMPTS = 5;

/** What a ticket holds, and so what must be the same after a restart. It is secret. */
export interface IrohIdentity {
  version: 1;
  key: string;
  port: number;
}

export interface IrohListener {
  ticket: string;
  /** Its port differs from the one asked for if that was taken. */
  identity: IrohIdentity;
  close(): Promise<void>;
}

/** Does what `dumbpipe listen-tcp` does, and hands each connection to `take`. Throws `IrohMissing`. */
export async function listenIroh(
  settings: IrohSettings,
  known: IrohIdentity | undefined,
  take: (pipe: Duplex) => void,
): Promise<IrohListener> {
  const iroh = await loadIroh();
  const { key = randomBytes(32).toString('hex'), port = 0 } = known ?? {};
  let endpoint: Endpoint | undefined = await bind(iroh, settings, key, port);
  void acceptConnections(endpoint, take);
  // Without its relay, the ticket still has the direct paths.
  if (hasRelays(settings)) await within(RELAY_TIMEOUT, endpoint.online()).catch(() => {});

  const own = endpoint.addr();
  const address = new iroh.EndpointAddr(own.id(), own.relayUrl(), own.directAddresses().filter(isIpv4));
  const bound = Number(endpoint.boundSockets().find(isIpv4)?.split(':')[1]);
  return {
    ticket: iroh.EndpointTicket.fromAddr(address).toString(),
    identity: { version: 1, key, port: bound },
    async close() {
      const closed = endpoint?.close();
      endpoint = undefined;
      await closed;
    },
  };
}

/** The IPv6 socket gets a new port at each start. */
function isIpv4(address: string): boolean {
  return !address.startsWith('[');
}

async function bind(iroh: Iroh, settings: IrohSettings, key: string, port: number): Promise<Endpoint> {
  for (let attempt = 0; ; attempt++) {
    const wanted = attempt < REBIND_ATTEMPTS ? port : 0;
    const builder = endpointBuilder(iroh, settings);
    builder.secretKey([...Buffer.from(key, 'hex')]);
    builder.alpns([ALPN]);
    builder.bindAddr(`0.0.0.0:${wanted}`);
    try {
      return await builder.bind();
    } catch (error) {
      if (wanted === 0) throw error;
      // An endpoint that this process has closed keeps its port until it is collected.
      collectGarbage();
      await delay(systemClock, 10 * 3 ** attempt);
    }
  }
}

/** Ends when the endpoint is closed. */
async function acceptConnections(endpoint: Endpoint, take: (pipe: Duplex) => void): Promise<void> {
  let count = 0;
  async function answer(incoming: Incoming): Promise<void> {
    if (count >= MAX_CONNECTIONS) return incoming.refuse();
    count++;
    try {
      await acceptStreams(await (await incoming.accept()).connect(), take);
    } finally {
      count--;
    }
  }
  for (let incoming; (incoming = await endpoint.acceptNext().catch(() => null));)
    answer(incoming).catch(() => {});
}

/** Rejects once the connection has closed, which it does when it has been without streams for a while. */
async function acceptStreams(connection: Connection, take: (pipe: Duplex) => void): Promise<void> {
  connection.setMaxConcurrentBiStreams(MAX_STREAMS);
  const pipes = new Set<Duplex>();
  let open = 0;
  let idle: NodeJS.Timeout | undefined = setTimeout(() => open || hangUp(connection), HANDSHAKE_TIMEOUT);
  const released = () => void (--open || idle?.refresh());
  try {
    for (;;) {
      const stream = await connection.acceptBi();
      open++;
      acceptPipe(stream, released).then(
        (pipe) => {
          pipes.add(pipe.once('close', () => pipes.delete(pipe)));
          take(pipe);
        },
        () => hangUp(connection),
      );
    }
  } finally {
    clearTimeout(idle);
    idle = undefined;
    // One that has been read to its end would never notice.
    for (const pipe of pipes) if (pipe.readableEnded) pipe.destroy();
  }
}

import type { IncomingMessage } from 'node:http';
import { performServerHandshake, type ServerHttp2Stream } from 'node:http2';
import type { Duplex } from 'node:stream';
import type { Clock } from '../../host/clock.ts';
import { messageOf, TenderError } from '../../host/errors.ts';
import type { Log } from '../../host/log.ts';
import { splice } from '../../host/streams.ts';
import { refuseUpgrade } from '../listen.ts';
import type { TunnelIdentity } from './identity.ts';
import type { Link } from './link.ts';
import { Links } from './links.ts';
import {
  describeRefusal,
  HELLO,
  isGone,
  MAX_STREAMS,
  type Message,
  OPEN,
  reply,
  sessionOptions,
  TUNNEL_PATH,
  unpack,
} from './wire.ts';

const MAX_LINKS_PER_PEER = 32;

export interface TunnelServerOptions {
  identity: TunnelIdentity;
  clock: Clock;
  log: Log;
  /** Decides whether `peer`, which is proven, may have this stream. A TenderError is passed on to it. */
  connect(peer: string, receipt: string, port: number): Promise<Duplex>;
}

export interface TunnelServer {
  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void;
  close(): void;
}

export function tunnelServer({ identity, clock, log, connect }: TunnelServerOptions): TunnelServer {
  const links = new Links('server', clock);
  const peers = new Map<Link, string>();

  async function serve(link: Link): Promise<void> {
    const inTime = link.limitHandshake();
    const { session, binding } = await link.secure((tls) => performServerHandshake(tls, sessionOptions));
    let greeted = false;
    session.on('stream', (stream, headers) => {
      link.carry(stream);
      const refuse = (error: unknown) => reply(stream, 403, describeRefusal(fitToShare(error)));
      const peer = peers.get(link);
      if (peer !== undefined && headers[':path'] === OPEN) {
        open(link, peer, stream, unpack(headers)).catch(refuse);
      } else if (greeted) {
        link.cut('a request came out of turn');
      } else if (headers[':path'] === HELLO) {
        hello(link, binding, unpack(headers)).then((answer) => {
          inTime();
          reply(stream, 200, answer);
        }, refuse);
      } else if (headers[':path'] === OPEN) {
        refuse(new TenderError('Unauthenticated', 'a tunnel starts with a hello'));
      } else {
        refuse(new TenderError('UnsupportedVersion', 'this peer speaks version 1 of the tunnel only'));
      }
      greeted = true;
    });
  }

  async function hello(link: Link, binding: string, { did, proof }: Message): Promise<Message> {
    if (typeof did !== 'string') throw new TenderError('InvalidRequest', 'the hello names no DID');
    await identity.verify(did, { binding, role: 'client', peer: identity.did }, proof);
    const answer = { proof: await identity.prove({ binding, role: 'server', peer: did }) };
    if ([...peers.values()].filter((peer) => peer === did).length >= MAX_LINKS_PER_PEER) {
      throw new TenderError(
        'TooManyTunnels',
        `${did} already has ${MAX_LINKS_PER_PEER} tunnels to this peer`,
      );
    }
    link.ended.throwIfAborted();
    peers.set(link, did);
    link.ended.addEventListener('abort', () => peers.delete(link));
    return answer;
  }

  async function open(link: Link, peer: string, stream: ServerHttp2Stream, { receipt, port }: Message) {
    if (typeof receipt !== 'string' || !isPort(port)) {
      throw new TenderError('InvalidRequest', 'a stream needs a receipt, and a port from 1 to 65535');
    }
    if (link.streams > MAX_STREAMS) {
      throw new TenderError('TooManyStreams', `a tunnel carries at most ${MAX_STREAMS} connections at once`, {
        next: 'Close some of them.',
      });
    }
    const guest = await connect(peer, receipt, port);
    if (isGone(stream)) return void guest.destroy();
    // Anyone can make a DID, so a link is a stranger's until it has been let through.
    links.trust(link);
    stream.respond({ ':status': 200 });
    // Without an error, the dialler would take the reset for the end of the data.
    guest.once('error', (error) => stream.destroy(error));
    splice(stream, guest);
  }

  function fitToShare(error: unknown): TenderError {
    if (error instanceof TenderError) return error;
    log.warn({ error: messageOf(error) }, 'tunnel request failed');
    return new TenderError('Unavailable', 'the other end of the tunnel could not serve the request');
  }

  return {
    upgrade(request, socket, head) {
      links.accept(request, socket, head, (link) => {
        serve(link).catch((error: unknown) => {
          link.cut('the handshake failed');
          log.debug({ error: messageOf(error) }, 'tunnel handshake failed');
        });
      });
    },
    close: () => links.close('Tender is stopping'),
  };
}

function isPort(port: unknown): port is number {
  return typeof port === 'number' && Number.isInteger(port) && port >= 1 && port <= 65535;
}

/** For a site that has no other WebSocket. */
export function atTunnelPath(server: TunnelServer): TunnelServer['upgrade'] {
  return (request, socket, head) =>
    request.url === TUNNEL_PATH ? server.upgrade(request, socket, head) : refuseUpgrade(socket, 404);
}

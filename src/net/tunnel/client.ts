import { type ClientHttp2Session, type ClientHttp2Stream, connect } from 'node:http2';
import type { Duplex } from 'node:stream';
import { type Clock, SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import type { Http } from '../http.ts';
import type { TunnelIdentity } from './identity.ts';
import { Link } from './link.ts';
import { MAX_MESSAGE_BYTES } from './tls.ts';
import {
  HANDSHAKE_DEADLINE,
  HELLO,
  type Message,
  OPEN,
  pack,
  readRefusal,
  sessionOptions,
  unpack,
} from './wire.ts';

const REPLY_DEADLINE = 30 * SECOND;
/** An idle link may have died unnoticed, and dialling again is cheap. */
const PROBE_DEADLINE = 3 * SECOND;

export interface TunnelTarget {
  url: string;
  /** The DID that must be at the other end. */
  peer: string;
  /** The URI of the receipt that entitles us to the guest. */
  receipt: string;
  port: number;
}

interface Tunnel {
  link: Link;
  session: ClientHttp2Session;
}

interface Options {
  http: Http;
  identity: TunnelIdentity;
  clock: Clock;
}

/**
 * Opens streams to guests' ports. Streams to one peer share a tunnel.
 *
 *     const stream = await tunnels.open({ url, peer: bidder, receipt, port: 22 });
 */
export class TunnelClient {
  readonly #options: Options;
  readonly #pool = new Map<string, Promise<Tunnel>>();
  readonly #links = new Set<Link>();
  #closed = false;

  constructor(options: Options) {
    this.#options = options;
  }

  /** The peer's refusal arrives as the TenderError it threw. The stream fails if the tunnel is cut. */
  async open({ url, peer, receipt, port }: TunnelTarget): Promise<Duplex> {
    const pooled = await this.#pool.get(poolKey(url, peer));
    if (pooled && !pooled.link.ended.aborted) {
      const stopProbing = pooled.link.streams === 0 ? pooled.link.probe(PROBE_DEADLINE) : undefined;
      try {
        return (await this.#ask(pooled, OPEN, { receipt, port })).stream;
      } catch (error) {
        if (!pooled.link.ended.aborted) throw error;
      } finally {
        stopProbing?.();
      }
    }
    return (await this.#ask(await this.#tunnel(url, peer), OPEN, { receipt, port })).stream;
  }

  close(): void {
    this.#closed = true;
    for (const link of this.#links) link.cut('Tender is stopping');
  }

  #tunnel(url: string, peer: string): Promise<Tunnel> {
    const key = poolKey(url, peer);
    const existing = this.#pool.get(key);
    if (existing) return existing;
    const forget = () => this.#pool.get(key) === dialled && this.#pool.delete(key);
    const dialled = this.#dial(url, peer, forget);
    dialled.catch(forget);
    this.#pool.set(key, dialled);
    return dialled;
  }

  async #dial(url: string, peer: string, onEnd: () => void): Promise<Tunnel> {
    const { http, identity, clock } = this.#options;
    const link = new Link(await http.socket(url, { maxPayload: MAX_MESSAGE_BYTES }), 'client', clock);
    this.#links.add(link);
    link.ended.addEventListener('abort', () => {
      this.#links.delete(link);
      onEnd();
    });
    if (this.#closed) link.cut('Tender is stopping');
    const inTime = link.deadline(HANDSHAKE_DEADLINE, 'the handshake took too long');
    try {
      const { session, binding } = await link.secure((tls) =>
        connect('https://tunnel', { ...sessionOptions, createConnection: () => tls }),
      );
      const proof = await identity.prove({ binding, role: 'client', peer });
      const { stream, reply } = await this.#ask({ link, session }, HELLO, { did: identity.did, proof });
      stream.close();
      await identity.verify(peer, { binding, role: 'server', peer: identity.did }, reply.proof);
      inTime();
      return { link, session };
    } catch (error) {
      link.cut('the handshake failed');
      throw error;
    }
  }

  #ask(
    { link, session }: Tunnel,
    path: string,
    message: Message,
  ): Promise<{ stream: ClientHttp2Stream; reply: Message }> {
    return new Promise((resolve, reject) => {
      // A session says that it has closed some time after it stops working.
      if (session.closed || session.destroyed) link.cut('the connection was lost');
      link.ended.throwIfAborted();
      const stream = session.request({ ':method': 'POST', ':path': path, ...pack(message) });
      link.carry(stream);
      const fail = (error: unknown) => {
        inTime();
        reject(error);
        stream.destroy();
      };
      const inTime = this.#options.clock.after(REPLY_DEADLINE, () =>
        fail(new TenderError('Unreachable', 'the other end of the tunnel did not answer in time')),
      );
      const dropped = () =>
        fail(
          link.ended.reason ??
            new TenderError('Unreachable', 'the other end of the tunnel dropped the stream'),
        );
      stream.once('close', dropped).once('response', (headers) => {
        if (headers[':status'] !== 200) return fail(readRefusal(unpack(headers)));
        inTime();
        resolve({ stream: stream.off('close', dropped), reply: unpack(headers) });
      });
    });
  }
}

function poolKey(url: string, peer: string): string {
  return `${peer} ${url}`;
}

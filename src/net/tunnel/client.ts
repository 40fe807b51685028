import { connect } from 'node:http2';
import type { Duplex } from 'node:stream';
import { type Clock, SECOND } from '../../host/clock.ts';
import type { Http } from '../http.ts';
import { ask, type Tunnel } from './ask.ts';
import type { TunnelIdentity } from './identity.ts';
import { Link } from './link.ts';
import { MAX_MESSAGE_BYTES } from './tls.ts';
import { HELLO, OPEN, sessionOptions } from './wire.ts';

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
    const { clock } = this.#options;
    const pooled = await this.#pool.get(poolKey(url, peer));
    if (pooled && !pooled.link.ended.aborted) {
      const stopProbing = pooled.link.streams === 0 ? pooled.link.probe(PROBE_DEADLINE) : undefined;
      try {
        return (await ask(pooled, clock, OPEN, { receipt, port })).stream;
      } catch (error) {
        if (!pooled.link.ended.aborted) throw error;
      } finally {
        stopProbing?.();
      }
    }
    return (await ask(await this.#tunnel(url, peer), clock, OPEN, { receipt, port })).stream;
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
    const inTime = link.limitHandshake();
    try {
      const { session, binding } = await link.secure((tls) =>
        connect('https://tunnel', { ...sessionOptions, createConnection: () => tls }),
      );
      const proof = await identity.prove({ binding, role: 'client', peer });
      const { stream, reply } = await ask({ link, session }, clock, HELLO, { did: identity.did, proof });
      stream.close();
      await identity.verify(peer, { binding, role: 'server', peer: identity.did }, reply.proof);
      inTime();
      return { link, session };
    } catch (error) {
      link.cut('the handshake failed');
      throw error;
    }
  }
}

function poolKey(url: string, peer: string): string {
  return `${peer} ${url}`;
}

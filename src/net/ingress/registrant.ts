import { once } from 'node:events';
import { performServerHandshake, type ServerHttp2Stream } from 'node:http2';
import { backoff, type Clock, delay, SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import type { Http } from '../http.ts';
import { type Site, siteServer } from '../listen.ts';
import { asConnection } from '../tunnel/connection.ts';
import type { TunnelIdentity } from '../tunnel/identity.ts';
import { Link } from '../tunnel/link.ts';
import { MAX_MESSAGE_BYTES } from '../tunnel/tls.ts';
import { isGone, type Message, readRefusal, reply, sessionOptions, unpack } from '../tunnel/wire.ts';
import { CARRY, challengeFor, INGRESS_PATH, VERDICT, WHO } from './wire.ts';

const RETRY = { first: 250, longest: 10 * SECOND };
/** A connection that ends sooner counts as a failure, so that two which replace each other do so slowly. */
const STABLE_AFTER = 10 * SECOND;
/** How often the wall clock is compared with the timers, which stand still while the machine sleeps. */
const WAKE_CHECK = 5 * SECOND;

export type Standing = { address: string } | { error: unknown };

export interface RegistrantOptions {
  /** The ingress's origin. */
  url: string;
  slot: string;
  /** What callers reach. */
  site: Site;
  identity: Pick<TunnelIdentity, 'did' | 'prove'>;
  http: Http;
  clock: Clock;
  /** Runs before each attempt. */
  prepare?(): Promise<void>;
  onChange(standing: Standing): void;
}

/** Keeps a site registered with an ingress, whatever happens, until `signal` aborts. */
export async function stayRegistered(options: RegistrantOptions, signal: AbortSignal): Promise<void> {
  const { clock, onChange } = options;
  for (let failures = 0; !signal.aborted; failures++) {
    let since = Infinity;
    const error = await attend(options, signal, (address) => {
      since = clock.now();
      onChange({ address });
    }).catch((thrown: unknown) => thrown);
    if (signal.aborted) return;
    onChange({ error });
    if (clock.now() - since >= STABLE_AFTER) failures = 0;
    // Spread out, since all parties lose an ingress at the same moment.
    await delay(clock, backoff(failures, RETRY.first, RETRY.longest) * (1 - Math.random() / 2), signal);
  }
}

/** One connection. Resolves to why it ended. */
async function attend(
  { url, slot, site, identity, http, clock, prepare }: RegistrantOptions,
  signal: AbortSignal,
  onAddress: (address: string) => void,
): Promise<unknown> {
  await prepare?.();
  const socket = await http.socket(url + INGRESS_PATH, { maxPayload: MAX_MESSAGE_BYTES });
  const link = new Link(socket, 'server', clock, 'the link');
  const ended = once(link.ended, 'abort');
  const stop = () => link.cut('Tender is stopping');
  if (signal.aborted) stop();
  signal.addEventListener('abort', stop, { signal: link.ended });
  const inTime = link.limitHandshake();
  const { session, binding } = await link.secure((tls) => performServerHandshake(tls, sessionOptions));
  const server = siteServer(site);
  let failure: unknown;

  async function answer(stream: ServerHttp2Stream, path: unknown, message: Message): Promise<void> {
    if (path === CARRY) {
      if (isGone(stream)) return;
      stream.respond({ ':status': 200 });
      server.accept(asConnection(stream));
    } else if (path === WHO) {
      const proof = await identity.prove(challengeFor(url, binding));
      reply(stream, 200, { did: identity.did, slot, dialled: url, proof });
    } else if (path !== VERDICT) {
      throw new TenderError('UnsupportedVersion', 'it speaks a later version', { next: 'Upgrade Tender.' });
    } else if (message.address === undefined) {
      throw readRefusal(message);
    } else {
      inTime();
      onAddress(originIn(message.address));
    }
  }

  session.on('stream', (stream, headers) => {
    link.carry(stream);
    answer(stream, headers[':path'], unpack(headers)).catch((error: unknown) => {
      failure ??= error;
      link.cut('the registration failed');
    });
  });
  void probeOnWaking(link, clock);
  await ended;
  return failure ?? link.ended.reason;
}

async function probeOnWaking(link: Link, clock: Clock): Promise<void> {
  while (!link.ended.aborted) {
    const before = clock.now();
    await delay(clock, WAKE_CHECK, link.ended);
    if (clock.now() - before > 3 * WAKE_CHECK) link.probe(WAKE_CHECK);
  }
}

/** It goes into signed records. */
function originIn(address: unknown): string {
  const isUrl = typeof address === 'string' && /^https?:.{1,300}$/.test(address) && URL.canParse(address);
  if (isUrl && new URL(address).origin === address) return address;
  throw new TenderError('InvalidReply', 'the address that it gave is not an http(s) origin');
}

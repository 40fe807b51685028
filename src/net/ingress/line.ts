import { type ClientHttp2Session, type ClientHttp2Stream, connect } from 'node:http2';
import type { Duplex } from 'node:stream';
import { type Clock, SECOND } from '../../host/clock.ts';
import { TenderError } from '../../host/errors.ts';
import { ask } from '../tunnel/ask.ts';
import { asConnection } from '../tunnel/connection.ts';
import type { Link } from '../tunnel/link.ts';
import { describeRefusal, type Message, pack, sessionOptions } from '../tunnel/wire.ts';
import { CARRY, VERDICT, WHO } from './wire.ts';

/** Requests and tunnels under way to one party. */
export const MAX_CARRIED = 200;
/** Under the 10 s that callers wait, so that they hear why. */
export const PICK_UP_DEADLINE = 5 * SECOND;

/** The ingress's end of one party's connection. */
export class Line {
  readonly link: Link;
  readonly session: ClientHttp2Session;
  readonly binding: string;
  readonly #clock: Clock;

  static async open(link: Link, clock: Clock): Promise<Line> {
    const { session, binding } = await link.secure((tls) =>
      connect('https://party', { ...sessionOptions, createConnection: () => tls }),
    );
    return new Line(link, session, binding, clock);
  }

  private constructor(link: Link, session: ClientHttp2Session, binding: string, clock: Clock) {
    this.link = link;
    this.session = session;
    this.binding = binding;
    this.#clock = clock;
  }

  /** What the party claims. None of it is checked. */
  async who(): Promise<Message> {
    const { stream, reply } = await ask(this, this.#clock, WHO, {});
    stream.close();
    return reply;
  }

  accept(address: string): void {
    this.link.carry(this.#tell({ address }));
  }

  /** The party hangs up once it has read why. */
  refuse(error: TenderError): void {
    if (!this.session.destroyed && !this.session.closed)
      this.#tell(describeRefusal(error)).on('error', () => {});
    this.link.deadline(SECOND, error.message);
  }

  /** A connection to the party's site. A silent party is not cut off for this, since its tunnels may yet go on. */
  async connect(): Promise<Duplex> {
    if (this.link.streams > MAX_CARRIED)
      throw new TenderError(
        'PartyBusy',
        `the ingress carries at most ${MAX_CARRIED} calls to a party at once`,
      );
    try {
      return asConnection((await ask(this, this.#clock, CARRY, {}, PICK_UP_DEADLINE)).stream);
    } catch (cause) {
      throw new TenderError('PartyAway', 'the party does not answer its ingress', { cause });
    }
  }

  #tell(message: Message): ClientHttp2Stream {
    return this.session.request({ ':method': 'POST', ':path': VERDICT, ...pack(message) });
  }
}

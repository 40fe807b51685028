import { xrpcUrl } from '../atproto/xrpc.ts';
import { type Clock, HOUR, SECOND } from '../host/clock.ts';
import type { Http, HttpRequest } from '../net/http.ts';

const MAX_PEERS = 256;
/** After this a reading says little: either clock may have been set since. */
const READING_LIFE = HOUR;

/** `http`, telling how far ahead of ours the clock behind each reply is: the least that its `Date` header proves. */
export function timing<H extends Pick<Http, 'request'>>(
  http: H,
  clock: Clock,
  onSkew: (skewMs: number) => void,
): H {
  return {
    ...http,
    async request(url: string | URL, request?: HttpRequest) {
      const sentAt = clock.now();
      const reply = await http.request(url, request);
      const date = Date.parse(reply.headers.date ?? '');
      // The header is cut to whole seconds. One on a gateway's error is the gateway's.
      if (!Number.isNaN(date) && reply.status < 502)
        onSkew(Math.max(0, date - clock.now()) + Math.min(0, date + SECOND - sentAt));
      return reply;
    },
  };
}

/** A server's skew, by a call made for that. Any reply of its own will do, even that it has no such method. */
export async function probe(
  http: Pick<Http, 'request'>,
  clock: Clock,
  origin: string,
  timeoutMs: number,
): Promise<number | undefined> {
  let skewMs: number | undefined;
  const timed = timing(http, clock, (measured) => (skewMs = measured));
  const { status } = await timed.request(xrpcUrl(origin, '_health'), { timeoutMs });
  if (status >= 502) throw new Error(`its gateway answers HTTP ${status}`);
  return skewMs;
}

/** The skew of each peer that has lately answered a call of ours. */
export class Skews {
  readonly #clock: Clock;
  readonly #readings = new Map<string, { skewMs: number; at: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  note(did: string, skewMs: number): void {
    this.#readings.delete(did);
    this.#readings.set(did, { skewMs, at: this.#clock.now() });
    const [oldest] = this.#readings.keys();
    if (oldest && this.#readings.size > MAX_PEERS) this.#readings.delete(oldest);
  }

  of(did: string): number | undefined {
    const reading = this.#readings.get(did);
    return reading && Math.abs(this.#clock.now() - reading.at) < READING_LIFE ? reading.skewMs : undefined;
  }

  peers(): string[] {
    return [...this.#readings.keys()].toReversed();
  }
}

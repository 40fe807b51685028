import type { IncomingMessage } from 'node:http';
import type { Context } from 'hono';
import { SECOND } from '../host/clock.ts';
import { XrpcError } from './xrpc.ts';

class TooOften extends XrpcError {
  readonly #seconds: number;

  constructor(seconds: number, what: string) {
    super(429, 'RateLimitExceeded', `too many ${what}: try again in ${seconds} s`);
    this.#seconds = seconds;
  }

  override response(): Response {
    const response = super.response();
    response.headers.set('retry-after', String(this.#seconds));
    return response;
  }
}

/** Throws 429 if an `Allowance` has asked for a wait. `what` is a plural, such as "writes". */
export function refuseFor(wait: number, what: string): void {
  if (wait > 0) throw new TooOften(Math.ceil(wait / SECOND), what);
}

/** The caller's address, unless the caller is on this host. */
export function strangerAt({ socket }: IncomingMessage): string | undefined {
  return socket.remoteAddress === socket.localAddress ? undefined : socket.remoteAddress;
}

export function strangerOf(c: Context): string | undefined {
  return strangerAt((c.env as { incoming: IncomingMessage }).incoming);
}

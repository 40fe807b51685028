import type { Duplex } from 'node:stream';
import { SECOND, systemClock } from '../host/clock.ts';
import { codeOf, TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import { readJson } from './mux/json.ts';
import { Mux } from './mux/mux.ts';
import { type GuestSetup, planSetup } from './user-data.ts';

export interface GuestReport {
  /** `publicKey` is the base64 blob alone, as in the second column of an authorized_keys line. */
  hostKeys: { type: string; publicKey: string }[];
  /** Fit for a public record: the names of keys and exit codes, never content or output. */
  warnings: string[];
}

/** Every method rejects with `ChannelClosed` once the channel is. The guest runs on: connect and open another. */
export interface GuestChannel {
  /**
   * Resolves once the user data has run, however long that takes. It runs once in a guest's life: a repeat, on any
   * channel, gets the report of the first call. Rejects with `BadReport` if the guest answers nonsense.
   */
  provision(setup: GuestSetup): Promise<GuestReport>;
  /** Port 22 is the agent's ssh server; any other is on the guest's loopback. Rejects with `Refused`. */
  dial(port: number): Promise<Duplex>;
  /** Resolves when the channel ends, from either side. Never rejects. */
  readonly closed: Promise<void>;
  close(): void;
}

const MAX_CALLS = 32;
const MAX_REPORT_BYTES = 16 * 1024;
const GREETING_DEADLINE = 30 * SECOND;

const guestReport = z.object({
  hostKeys: z
    .array(
      z.object({ type: z.string().regex(/^[a-z0-9@.-]{1,64}$/), publicKey: z.base64().min(1).max(2048) }),
    )
    .min(1)
    .max(4),
  warnings: z.array(z.string().regex(/^[ -~]{1,200}$/)).max(50),
});

/**
 * Speaks to a guest's agent over `stream`, which it then owns. `onCall` gets each connection that a program in the
 * guest makes to /run/tender/control.sock, up to 32 at once.
 */
export async function openChannel(
  stream: Duplex,
  onCall: (connection: Duplex) => void,
): Promise<GuestChannel> {
  // A call that the guest dropped at once has already emitted `close`, so `onCall` would hold it for ever.
  const answer = (call: Duplex) => call.destroyed || onCall(call);
  const mux = new Mux(stream, {
    side: 'host',
    maxIncoming: MAX_CALLS,
    route: async (target) => (target === 'control' ? answer : undefined),
  });
  const cancel = systemClock.after(GREETING_DEADLINE, () => mux.close('the agent did not answer'));
  await mux.ready.finally(cancel);
  return {
    provision: (setup) => provision(mux, setup),
    dial: (port) => mux.open(`port ${port}`),
    closed: mux.closed,
    close: () => mux.close('we hung up'),
  };
}

async function provision(mux: Mux, setup: GuestSetup): Promise<GuestReport> {
  const plan = JSON.stringify(planSetup(setup));
  const stream = await mux.open('provision');
  try {
    return guestReport.parse(await readJson(stream.end(plan), MAX_REPORT_BYTES));
  } catch (cause) {
    throw codeOf(cause) === 'ERR_STREAM_PREMATURE_CLOSE'
      ? new TenderError('ChannelClosed', 'the guest hung up before its user data had run', { cause })
      : new TenderError('BadReport', 'the guest sent a report that is not valid', { cause });
  } finally {
    stream.destroy();
  }
}

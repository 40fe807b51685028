import { randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { MINUTE, systemClock } from '../../host/clock.ts';
import { generateSshKey } from '../../host/ssh-key.ts';
import { readJson } from '../mux/json.ts';
import { Mux } from '../mux/mux.ts';
import { type Identity, REHEARSAL_TARGET, WAKE_TARGET } from '../vm-protocol.ts';

const DEADLINE = 2 * MINUTE;

/** Gives a clone randomness, a clock, a name and a host key of its own. It closes `wire`. */
export function wake(wire: Duplex, hostname: string): Promise<void> {
  return call(wire, WAKE_TARGET, (): Identity => {
    return {
      seed: randomBytes(64).toString('hex'),
      now: systemClock.now(),
      hostname,
      hostKey: generateSshKey(),
    };
  });
}

/** Resolves once the guest has logged in to itself. It closes `wire`. */
export function rehearse(wire: Duplex): Promise<void> {
  return call(wire, REHEARSAL_TARGET, () => ({}));
}

async function call(wire: Duplex, target: string, request: () => object): Promise<void> {
  const mux = new Mux(wire, { side: 'host', maxIncoming: 0, route: async () => undefined });
  const cancel = systemClock.after(DEADLINE, () => mux.close('the agent did not answer'));
  try {
    const [stream] = await Promise.all([mux.open(target), mux.ready]);
    await readJson(stream.end(JSON.stringify(request())), 16);
  } finally {
    cancel();
    mux.close('we hung up');
  }
}

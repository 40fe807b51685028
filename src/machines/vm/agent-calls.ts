import { randomBytes } from 'node:crypto';
import type { Duplex } from 'node:stream';
import { MINUTE, systemClock } from '../../host/clock.ts';
import { generateSshKey } from '../../host/ssh-key.ts';
import { readJson } from '../mux/json.ts';
import { Mux } from '../mux/mux.ts';
import { AUTHORIZED_KEYS, type Plan } from '../plan.ts';
import { FORGET_TARGET, type Identity, WAKE_TARGET } from '../vm-protocol.ts';

const DEADLINE = 2 * MINUTE;
const MAX_REPLY_BYTES = 16 * 1024;

const REHEARSED: Plan = {
  hostname: 'rehearsal',
  steps: [{ kind: 'write', name: 'keys', path: AUTHORIZED_KEYS, base64: 'Cg==', mode: 0o600, append: true }],
  warnings: [],
};

/** Gives a guest randomness, a clock, a name and a host key of its own. It closes `wire`. */
export function wake(wire: Duplex, hostname: string): Promise<void> {
  return session(wire, (mux) => ask(mux, WAKE_TARGET, identityFor(hostname)));
}

/**
 * Takes a guest that has been woken through the steps of a rental, so that their code is compiled and in memory. The
 * guest then forgets them, and waits to be woken again. It closes `wire`.
 */
export function rehearse(wire: Duplex): Promise<void> {
  return session(wire, async (mux) => {
    await ask(mux, 'provision', REHEARSED);
    const sshd = await mux.open('port 22');
    await new Promise((resolve) => sshd.on('close', resolve).end('SSH-2.0-rehearsal\r\n').resume());
    await ask(mux, FORGET_TARGET, {});
  });
}

function identityFor(hostname: string): Identity {
  return {
    seed: randomBytes(64).toString('hex'),
    now: systemClock.now(),
    hostname,
    hostKey: generateSshKey(),
  };
}

async function ask(mux: Mux, target: string, request: object): Promise<void> {
  await readJson((await mux.open(target)).end(JSON.stringify(request)), MAX_REPLY_BYTES);
}

async function session(wire: Duplex, work: (mux: Mux) => Promise<void>): Promise<void> {
  const mux = new Mux(wire, { side: 'host', maxIncoming: 0, route: async () => undefined });
  const cancel = systemClock.after(DEADLINE, () => mux.close('the agent did not answer'));
  try {
    await Promise.all([work(mux), mux.ready]);
  } finally {
    cancel();
    mux.close('we hung up');
  }
}

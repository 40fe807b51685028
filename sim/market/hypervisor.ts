import { SECOND } from '../../src/host/clock.ts';
import { TenderError } from '../../src/host/errors.ts';
import { fetchSecrets } from './guest-secrets.ts';

const HOST_KEY = {
  type: 'ssh-ed25519',
  publicKey: Buffer.from(`\0\0\0\x0bssh-ed25519\0\0\0\x20${'k'.repeat(32)}`).toString('base64'),
};

/** The guests of one host, which outlive its processes. */
export class Hypervisor {
  /** By id, all that have not been destroyed: `{ id, spec, ended, setup, files }`. */
  guests = new Map();
  /** Each gets a guest as it is started. */
  onStart = [];
  /** Each is awaited with a guest as its user data runs, once in its life. `false` powers it off. */
  userData = [(guest) => fetchSecrets(this.host, guest)];

  constructor(host) {
    this.host = host;
  }

  get running() {
    return [...this.guests.values()].filter(({ ended }) => !ended);
  }

  kill(guest, reason) {
    if (guest.ended) return;
    this.host.note(`guest ${guest.id.slice(0, 8)} ended: ${reason}`);
    guest.ended = reason;
    guest.hangUp?.();
  }

  /** The `Driver` of one process. */
  driverOf(process) {
    const { world } = process;
    return {
      sharesKernel: false,
      flavors: ['node'],
      check: () => process.read(() => []),
      list: () => process.read(() => [...this.guests.keys()]),
      inspect: (id) => process.read(() => stateOf(this.guests.get(id))),
      connect: (id) => process.read(() => this.#channel(process, this.guests.get(id))),
      start: async (spec) => {
        await process.sleep(world.random.span(5, 2 * SECOND));
        await process.effect('start of a guest', () => this.#start(spec));
      },
      destroy: async (id) => {
        await process.sleep(world.random.span(5, 2 * SECOND));
        await process.effect('destruction of a guest', () => this.#destroy(id));
      },
    };
  }

  #start(spec) {
    const known = this.guests.get(spec.id);
    if (known?.ended) throw new TenderError('MachineEnded', 'it has run before');
    if (known) return;
    const guest = { id: spec.id, spec };
    this.guests.set(spec.id, guest);
    this.host.note(`guest ${spec.id.slice(0, 8)} started for ${spec.hostname}`);
    for (const listener of this.onStart) listener(guest);
  }

  #destroy(id) {
    if (this.guests.has(id)) this.kill(this.guests.get(id), 'destroyed');
    this.guests.delete(id);
  }

  #channel(process, guest) {
    if (!guest || guest.ended) throw new TenderError('NotRunning', 'there is no agent');
    let close;
    const closed = new Promise((resolve) => (close = () => void process.after(0, resolve)));
    guest.hangUp = close;
    const provision = async (setup) => {
      await process.effect('provisioning of a guest', () => void (guest.ready ??= this.#boot(guest, setup)));
      await Promise.race([guest.ready, closed]);
      await process.pause();
      if (guest.ended) throw new TenderError('ChannelClosed', 'the guest hung up');
      return { hostKeys: [HOST_KEY], warnings: [] };
    };
    return { provision, closed, close };
  }

  async #boot(guest, setup) {
    const { world } = this.host;
    guest.setup = setup;
    await world.sleep(world.random.span(10, 5 * SECOND));
    for (const step of this.userData) if ((await step(guest)) === false) this.kill(guest, 'GuestPoweroff');
  }
}

function stateOf(guest) {
  if (!guest) return { state: 'Absent' };
  return guest.ended ? { state: 'Ended', reason: guest.ended } : { state: 'Running' };
}

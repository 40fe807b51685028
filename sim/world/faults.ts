import { MINUTE, SECOND } from '../../src/host/clock.ts';

/** The highest chance of each fault, each time that it could happen. */
const RATES = {
  crash: 0.03,
  stall: 0.03,
  'failed write': 0.08,
  'unconfirmed write': 0.08,
  'lagging watch': 0.3,
  'expired watch': 0.1,
  'dropped request': 0.1,
  'lost reply': 0.1,
  delay: 0.15,
  duplicate: 0.3,
};

/** Each seed has about half of the faults, since some bugs show only while other faults keep out of the way. */
export function chooseFaults(world) {
  const { random } = world;
  for (const [fault, most] of Object.entries(RATES))
    if (random.chance(0.5)) world.rates[fault] = most / random.span(1, 10);
}

const MISHAPS = {
  kill: (_, host) => host.crash('by a kill'),

  freeze: ({ random }, host) => host.freeze(random.span(SECOND, 10 * MINUTE)),

  partition({ random, hosts, network }, host) {
    const others = ['pds', 'plc', 'relay', ...hosts.map(({ name }) => name)].filter(
      (name) => name !== host.name,
    );
    const ms = random.span(SECOND, 10 * MINUTE);
    for (const other of random.chance(0.3) ? others : [random.pick(others)])
      network.cut(host.name, other, ms);
  },

  'clock skew'({ random }, host) {
    host.skew = random.pick([-1, 1]) * random.span(SECOND, 8 * MINUTE);
    host.note(`CLOCK is off by ${host.skew} ms`);
  },

  'guest killed'({ random, hosts }) {
    const all = hosts.flatMap(
      ({ hypervisor }) => hypervisor?.running.map((guest) => [hypervisor, guest]) ?? [],
    );
    if (all.length === 0) return false;
    const [hypervisor, guest] = random.pick(all);
    hypervisor.kill(guest, random.pick(['GuestPoweroff', 'VMMExited', 'OOMKilled']));
  },

  reboot(_, host) {
    host.crash('with its host');
    for (const guest of host.hypervisor?.running ?? []) host.hypervisor.kill(guest, 'HostRebooted');
  },
};

/** One thing goes wrong, now. */
export function mishap(world) {
  const name = world.random.pick(Object.keys(MISHAPS));
  if (MISHAPS[name](world, world.random.pick(world.hosts)) !== false) world.count(`fault: ${name}`);
}

// What goes wrong, and when. Signals are sent inside a host's own pid namespace, and so reach only the soak's processes.
import { join } from 'node:path';
import { guestsOn } from './guests.ts';
import { pause, until } from './market.ts';

/** No daemon is killed after this share of the rentals, so that there is one long life of each to measure. */
export const LAST_DAEMON_KILL = 2 / 3;

const KILLS = [
  'seller',
  'renter',
  'guest',
  'client',
  'market',
  'seller',
  'renter',
  'guest',
  'client',
  'seller',
  'renter',
];
const SPELLS = ['freeze', 'partition', 'fullDisk'];
const HOSTS = ['seller', 'renter', 'market'];

/** The faults of a run, each due once `after` rentals have got a machine. There is one spell for every two kills. */
export function planFaults(random, { rentals, kills, longestSpell }) {
  const fault = (kind, target, share) => ({
    kind,
    target,
    after: Math.floor(random() * share * rentals),
    delay: random() * 500,
    // Most are short, and a few outlast the timeouts of calls.
    lasts: 200 + random() ** 4 * longestSpell,
    dice: random(),
  });
  const killings = Array.from({ length: kills }, (_, index) => {
    const target = KILLS[index % KILLS.length];
    return fault('kill', target, HOSTS.includes(target) ? LAST_DAEMON_KILL * 0.95 : 0.9);
  });
  const spells = Array.from({ length: Math.ceil(kills / 2) }, (_, index) =>
    fault(
      SPELLS[index % SPELLS.length],
      HOSTS[Math.floor(index / SPELLS.length + index) % HOSTS.length],
      0.9,
    ),
  );
  return [...killings, ...spells].toSorted((a, b) => a.after - b.after);
}

/** Returns a function that does one fault, and resolves when it is over. `hit` is called once it has struck. */
export function faultsIn(sites) {
  const { seller, renter } = sites;
  const spellbound = new Map();

  const victims = {
    client: () =>
      renter.processes().filter(({ command }) => /^\S+ \S+(tender\.cjs|client\.mjs)/.test(command)),
    /** The process that Tender knows, or any other of its group: init, the agent, slirp4netns or a step of the boot. */
    guest(dice) {
      const leaders = guestsOn(seller).map(({ pid }) => pid);
      return seller.processes().filter(({ pid, group }) => leaders.includes(dice < 0.5 ? pid : group));
    },
  };

  async function signalOne(site, candidates, signal, dice = 0) {
    return until(`there is something on the ${site.name} to send ${signal} to`, async () => {
      const alive = candidates().filter((each) => each && each.state !== 'Z');
      const victim = alive[Math.floor(((dice * 2) % 1) * alive.length)];
      return victim && (await site.signal(victim.pid, signal)) && victim;
    });
  }

  const spells = {
    async freeze(site) {
      const { pid } = await signalOne(site, () => [site.daemon()], 'STOP');
      return () => site.signal(pid, 'CONT');
    },
    async partition({ host }) {
      host.cut();
      return host.mend;
    },
    async fullDisk(site) {
      const filler = join(site.disk, 'filler');
      // The first takes most of it at once.
      await site.sh(
        `fallocate -l $(($(stat -f -c '%f * %S' ${site.disk}) - 1048576)) ${filler}; cat /dev/zero >>${filler}`,
      );
      return () => site.sh(`rm ${filler}`);
    },
  };

  async function kill({ target, lasts, dice }, hit) {
    if (target in victims) {
      await signalOne(target === 'guest' ? seller : renter, () => victims[target](dice), 'KILL', dice);
      return hit();
    }
    const site = sites[target];
    await signalOne(site, () => [site.daemon()], 'KILL');
    hit();
    // As a service manager would. The renter's clients are often quicker.
    await pause(lasts / 4);
    await until(`the ${target} is up again`, async () => (await site.tender('up')).code === 0, {
      interval: 500,
    });
  }

  async function spell({ kind, target, lasts }, hit) {
    const end = await spells[kind](sites[target]);
    hit();
    await pause(lasts);
    await end();
  }

  return async (fault, hit) => {
    await pause(fault.delay);
    if (fault.kind === 'kill') return kill(fault, hit);
    // Faults overlap freely, but two of a kind on one host would end each other.
    const key = `${fault.kind} ${fault.target}`;
    const turn = (spellbound.get(key) ?? Promise.resolve()).then(() => spell(fault, hit));
    spellbound.set(key, turn);
    return turn;
  };
}

// Separate hosts, as network namespaces on one switch. No packet can leave them, so the addresses here are nobody's.
//
//   host() 10.77.0.2 ── switch ── 10.77.0.3 router 192.168.1.1 ── 192.168.1.2 hostBehindNat()
//
// Files are shared, so a test reaches every daemon's socket and home directly.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { findProgram } from '../../src/host/programs.ts';
import { canTest } from './guests.ts';
import { scratch } from './scratch.ts';
import { newUser, start } from './tender.ts';

/** The same behind every router, as in real homes. */
const HOME = { router: '192.168.1.1', host: '192.168.1.2' };

const NAT = `table ip home {
  chain out { type nat hook postrouting priority 100; oifname "wan" masquerade; }
  chain through { type filter hook forward priority 0; iifname "wan" ct state != { established, related } drop; }
}`;

export function canMakeHosts() {
  const missing = ['ip', 'nft', 'unshare', 'nsenter'].filter((program) => !findProgram(program));
  return canTest([...missing, ...(process.getuid?.() === 0 ? [] : ['root'])]);
}

/**
 * A switch, and ways to plug hosts into it. All of it goes when the test ends, after the users on it.
 * `subnet` is private, like a LAN's or a VPN's. Pass `11.99.0` for addresses that look public.
 */
export async function makeHosts({ subnet = '10.77.0' } = {}) {
  const hub = await namespace();
  hub.sh('ip link add switch type bridge && ip link set switch up');
  let last = 1;

  async function plugIn() {
    const number = ++last;
    const [place, port, address] = [await namespace(), `port${number}`, `${subnet}.${number}`];
    hub.sh(`ip link add ${port} type veth peer name wan netns ${place.pid}
      ip link set ${port} master switch up`);
    place.sh(`ip address add ${address}/24 dev wan && ip link set wan up`);
    const link = {
      /** From now on its packets are lost without a word to either end. */
      cut: () => void hub.sh(`ip link set ${port} nomaster`),
      mend() {
        hub.sh(`ip link set ${port} master switch`);
        place.sh('ip neighbour flush dev wan');
      },
    };
    return { place, address, link };
  }

  return {
    /** A host that every other can dial at `address`. */
    async host() {
      const { place, address, link } = await plugIn();
      return { ...place, ...link, address };
    },
    /** A host that can dial out and cannot be dialled. Others see it as `routerAddress`. */
    async hostBehindNat() {
      const [{ place: router, address: routerAddress, link }, place] = [await plugIn(), await namespace()];
      router.sh(`ip link add lan type veth peer name lan netns ${place.pid}
        ip address add ${HOME.router}/24 dev lan
        ip link set lan up
        echo 1 > /proc/sys/net/ipv4/ip_forward
        echo '${NAT}' | nft -f -`);
      place.sh(`ip address add ${HOME.host}/24 dev lan
        ip link set lan up
        ip route add default via ${HOME.router}`);
      return { ...place, ...link, address: HOME.host, routerAddress, router };
    },
  };
}

/** The same host, whose programs find `name` at its own address. */
export function naming(host, name) {
  const file = join(scratch(), 'hosts');
  writeFileSync(file, `127.0.0.1 localhost\n${host.address} ${name}\n`);
  const own = ['unshare', '--mount', 'sh', '-c', 'mount --bind "$0" /etc/hosts && exec "$@"', file];
  const enter = [...host.enter, ...own];
  return {
    ...host,
    enter,
    start: (argv, options) => start([...enter, ...argv], options),
    newUser: (options) => host.newUser({ ...options, wrapper: own }),
  };
}

/** Makes a network namespace that lasts until the test ends, and resolves to the pid of a process in it. */
export async function holdNetwork(setUp, flags = [], options = {}) {
  const holder = spawn('unshare', [...flags, '--net', 'sh', '-ec', `${setUp}; echo ready; exec cat`], {
    ...options,
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const ended = once(holder, 'exit');
  onTestFinished(async () => {
    holder.stdin.end();
    await ended;
  });
  // Until it speaks, its pid may still name the network of the real host.
  await Promise.race([
    once(holder.stdout, 'data'),
    ended.then(() => Promise.reject(new Error('could not make a network namespace'))),
  ]);
  return holder.pid;
}

async function namespace() {
  const pid = await holdNetwork('ip link set lo up');
  const enter = ['nsenter', `--target=${pid}`, '--net'];
  return {
    pid,
    /** Put before a command, this runs it here. */
    enter,
    sh: (commands) =>
      execFileSync(enter[0], [...enter.slice(1), 'sh', '-ec', commands], { encoding: 'utf8' }),
    /** As `start` in tender.ts. */
    start: (argv, options) => start([...enter, ...argv], options),
    /** As `newUser` in tender.ts. The user's `exec`, which runs ssh and the like, runs here too. */
    newUser(options = {}) {
      const user = newUser({ ...options, wrapper: [...enter, ...(options.wrapper ?? [])] });
      const { exec } = user;
      return Object.assign(user, { exec: (command, more) => exec([...enter, ...command], more) });
    },
  };
}

// A host and the world around it, as two network namespaces joined by a cable. No packet can leave them, so the
// addresses here, which have to look public, are nobody's.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { cacheDir } from '../../src/host/install/ensure.ts';
import { findProgram } from '../../src/host/programs.ts';
import { canTest, execute } from './guests.ts';

export const INTERNET = '11.99.0.1';

/** What a guest must not reach. Each serves HTTP on port 80, as the internet does. */
export const FORBIDDEN = {
  hostLoopback: '127.0.0.1',
  hostPrivate: '192.168.7.2',
  hostPublic: '11.22.33.2',
  hostUnplugged: '11.44.0.1',
  lanPrivate: '192.168.7.7',
  lanPublic: '11.22.33.7',
  lanByRoute: '11.55.0.7',
  router: '11.22.33.1',
  routedPrivate: '10.9.0.1',
  carrierNat: '100.64.0.1',
  linkLocal: '169.254.7.7',
};

export const NAMES = { 'internet.test': INTERNET, 'private.test': FORBIDDEN.lanPrivate };

/** On the host's loopback, like systemd's. The world answers DNS too, on all of its addresses. */
const RESOLVER = '127.0.0.53';

const { hostPrivate, hostPublic, hostUnplugged, hostLoopback: _, ...OUTSIDE } = FORBIDDEN;

export function canMakeInternet() {
  const missing = ['ip', 'unshare', 'nsenter'].filter((program) => !findProgram(program));
  return canTest([...missing, ...(process.getuid?.() === 0 ? [] : ['root'])]);
}

export async function makeInternet() {
  const folder = mkdtempSync(join(tmpdir(), 'tender-test-'));
  const files = join(folder, 'files');
  chmodSync(folder, 0o755);
  mkdirSync(files);
  writeFileSync(join(folder, 'resolv.conf'), `nameserver ${RESOLVER}\n`, { mode: 0o644 });
  const [host, world] = await Promise.all([RESOLVER, '0.0.0.0'].map((resolver) => place(files, resolver)));

  host.sh(`mount --bind ${folder}/resolv.conf /etc/resolv.conf
    mount -t tmpfs -o mode=755 none /dev/net
    mknod -m 666 /dev/net/tun c 10 200
    ip link add wan type veth peer name wan netns ${world.pid}
    ip link add unplugged type veth peer name loose
    ip address add ${hostUnplugged}/32 dev unplugged
    ip address add ${hostPublic}/24 dev wan
    ip address add ${hostPrivate}/24 dev wan
    ip link set wan up
    ip route add ${OUTSIDE.lanByRoute}/32 dev wan
    ip route add default via ${OUTSIDE.router}`);
  world.sh(`for each in ${INTERNET} ${Object.values(OUTSIDE).join(' ')}; do ip address add $each/32 dev wan; done
    ip link set wan up
    ip route add default dev wan`);

  return {
    /** The machine on which Tender runs. Its mounts are private, and any user may open its /dev/net/tun. */
    host,
    world,
    /** What is put here is served over HTTP. */
    files,
    async stop() {
      await Promise.all([host.stop(), world.stop()]);
      rmSync(folder, { recursive: true });
    },
  };
}

async function place(files, resolver) {
  const server = [
    join(import.meta.dirname, 'internet-server.mjs'),
    JSON.stringify({ files, names: NAMES, resolver }),
  ];
  const script = 'ip link set lo up && exec "$@"';
  const child = spawn(
    'unshare',
    ['--net', '--mount', 'sh', '-c', script, 'sh', process.execPath, ...server],
    {
      stdio: ['pipe', 'pipe', 'inherit'],
    },
  );
  const ended = once(child, 'exit');
  // Until it listens, its pid may still name the namespaces of the real host.
  await Promise.race([
    once(child.stdout, 'data'),
    ended.then(() => Promise.reject(new Error('no stand-in'))),
  ]);
  const enter = ['nsenter', `--target=${child.pid}`, '--net', '--mount', `--wdns=${process.cwd()}`];
  return {
    pid: child.pid,
    /** Put before a command, such as `tender`, this runs it here. */
    enter,
    run: (...argv) => execute(enter[0], [...enter.slice(1), ...argv], ''),
    sh: (commands) =>
      execFileSync(enter[0], [...enter.slice(1), 'sh', '-ec', commands], { encoding: 'utf8' }),
    async stop() {
      child.stdin.end();
      await ended;
    },
  };
}

/**
 * The driver that `module` exports as `name`, made with `options`, on the stand-in host. Each start and check has a
 * process of its own there, which becomes `uid` if that is given, so every guest runs with its daemon dead. The rest
 * is done from here, by a driver that adopts the machines.
 */
export async function driverOn(host, { module, name, options, uid = undefined }) {
  const call = (method) => async (argument?) => {
    const request = JSON.stringify({ module, name, options, uid, method, argument });
    const script = join(import.meta.dirname, 'internet-driver.ts');
    const { code, stdout, stderr } = await host.run(
      'env',
      `TENDER_CACHE=${cacheDir()}`,
      process.execPath,
      '--import=tsx',
      script,
      request,
    );
    if (code !== 0) throw new Error(stderr);
    const { value, error } = JSON.parse(stdout);
    if (error) throw Object.assign(new Error(error.message), error);
    return value;
  };
  const { inspect, connect, destroy, list } = (await import(module))[name](options);
  return { start: call('start'), check: call('check'), inspect, connect, destroy, list };
}

// One host of the soak: a network from hosts.ts, with its own pid namespace, cgroups and small disk.
//
// So whatever runs there can be listed, a signal can reach no process but the soak's, and nothing is left however the
// soak ends: when the keeper's stdin closes, the kernel kills every process and drops the disk.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { Api } from '../../src/client/api.ts';
import { objectsOf } from '../../src/client/objects.ts';
import { shellWords } from '../../src/host/shell.ts';
import { DAEMON_GROUP, findCgroups } from '../../src/machines/common/cgroups.ts';
import { parseMountinfo } from '../../src/machines/common/mount-table.ts';
import { checkout } from '../support/tender.ts';

/** A shell reaps orphans while it waits. The pid in /proc/self is still the one that the real host knows. */
const INIT = `read -r pid _ </proc/self/stat
mount -t proc proc /proc
mount -t tmpfs -o "size=$1m,mode=0700" soak "$0"
echo "$pid"
cat`;

const KEEPER = `unshare --pid --fork --kill-child --mount sh -ec "$INIT" "$0" "$DISK_MIB"
for _ in 1 2 3 4 5; do
  [ $# = 0 ] || find "$@" -depth -type d -delete 2>/dev/null && break
  sleep 1
done
rmdir "$0"`;

export async function makeSite(name, host, { diskMib = 256 } = {}) {
  const disk = mkdtempSync(join(tmpdir(), 'tender-soak-'));
  // A loop device shows its file's path only from the root of the disk, so that part has to be unique too.
  const home = join(disk, `${basename(disk)}-${name}`);
  const cgroups = ownCgroups(basename(disk));
  const [program, ...args] = [...host.enter, 'sh', '-c', KEEPER, disk, ...cgroups.map(({ path }) => path)];
  const keeper = spawn(program, args, {
    // Ctrl-C must not end it before it has cleaned up.
    detached: true,
    env: { PATH: process.env.PATH, INIT, DISK_MIB: String(diskMib) },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const ended = once(keeper, 'exit');
  onTestFinished(async () => {
    keeper.stdin.end();
    await ended;
  });
  const [said] = await Promise.race([
    once(keeper.stdout, 'data'),
    ended.then(() => Promise.reject(new Error(`could not make the host "${name}"`))),
  ]);
  const init = Number(String(said));

  const joins = cgroups.map((group) => `echo 0 >${shellWords(entryOf(group))}; `).join('');
  const enter = ['-ec', `${joins}exec nsenter --target=${init} --net --pid --mount "$@"`, 'sh'];
  const env = { PATH: process.env.PATH, HOME: disk, TENDER_HOME: home };
  const outside = (path) => `/proc/${init}/root${path}`;
  const read = (path) => attempt(() => readFileSync(outside(path), 'utf8'));
  const list = (path) => attempt(() => readdirSync(outside(path))) ?? [];
  const api = passive(new Api({ home: outside(home), workspace: 'default' }));

  const site = {
    name,
    host,
    disk,
    home,
    cgroups: cgroups.map(({ path }) => path),
    /** A path here, as the test can open it. */
    outside,
    /** A file's text, or undefined if it has gone. */
    read,
    list,
    spawn: (argv) => spawn('sh', [...enter, ...argv], { env }),
    /** Resolves to how the program ended. */
    async exec(argv, input = '') {
      const child = site.spawn(argv);
      const output = { stdout: '', stderr: '' };
      child.stdout.on('data', (chunk) => (output.stdout += chunk));
      child.stderr.on('data', (chunk) => (output.stderr += chunk));
      child.stdin.on('error', () => {}).end(input);
      const [code, signal] = await once(child, 'close');
      return { code: code ?? signal, ...output };
    },
    sh: (script) => site.exec(['sh', '-c', script]),
    tender(words, input?) {
      const all = typeof words === 'string' ? words.split(' ') : words;
      return site.exec([process.execPath, join(checkout, 'dist/tender.cjs'), ...all], input);
    },
    /** Its stdout, once it has succeeded. */
    async ok(words, input?) {
      const { code, stdout, stderr } = await site.tender(words, input);
      if (code !== 0) throw new Error(`${name}: tender ${words} ended with ${code}: ${stderr}`);
      return stdout;
    },
    /** These start no daemon, which would then run outside the host. */
    objects: (plural) => objectsOf(api, plural),
    async metrics() {
      const [response] = await once(
        get({ socketPath: api.home.path('daemon.sock'), path: '/metrics' }),
        'response',
      );
      return text(response);
    },
    /** Every process but the two that hold the host open, by its pid here. */
    processes: () =>
      list('/proc')
        .filter((pid) => /^\d+$/.test(pid))
        .flatMap((pid) => {
          const [, program, state, parent, group] =
            read(`/proc/${pid}/stat`)?.match(/^\d+ \((.*)\) (\S) (\d+) (\d+)/s) ?? [];
          if (!state || pid === '1' || (parent === '1' && group === '0' && program === 'cat')) return [];
          const command = read(`/proc/${pid}/cmdline`)?.replaceAll('\0', ' ').trim() || `[${program}]`;
          return [{ pid: Number(pid), group: Number(group), state, command }];
        }),
    /** The process that has the home. Others of its name may be losing the race for it. */
    daemon: () =>
      site.processes().find(({ pid, command }) => /daemon\.cjs/.test(command) && hasStore(site, pid)),
    /** The pids that were sent SIGKILL. */
    killed: new Set(),
    /** Resolves to whether the process was still there. */
    async signal(pid, signal) {
      if (signal === 'KILL') site.killed.add(pid);
      return (await site.sh(`kill -${signal} ${pid}`)).code === 0;
    },
  };
  return site;
}

function hasStore(site, pid) {
  return site.read(`/proc/${pid}/maps`)?.includes('store.db-shm') ?? false;
}

function passive(api) {
  const json = api.json.bind(api);
  return Object.assign(api, { json: (path, call) => json(path, { ...call, passive: true }) });
}

/** A daemon makes its guests' groups below its own, so these will hold them all. */
function ownCgroups(name) {
  const mounts = parseMountinfo(readFileSync('/proc/self/mountinfo', 'utf8'));
  const parents = findCgroups(readFileSync('/proc/self/cgroup', 'utf8'), mounts);
  return parents.map((parent) => ({ ...parent, path: join(parent.path, name) }));
}

function entryOf({ version, path, controllers }) {
  if (version === 2)
    writeFileSync(join(path, '../cgroup.subtree_control'), controllers.map((each) => `+${each}`).join(' '));
  const leaf = version === 2 ? join(path, DAEMON_GROUP) : path;
  mkdirSync(leaf, { recursive: true });
  return join(leaf, version === 2 ? 'cgroup.procs' : 'tasks');
}

export function attempt(read) {
  try {
    return read();
  } catch {
    return undefined;
  }
}

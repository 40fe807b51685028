import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { MINUTE } from '../../host/clock.ts';
import type { Mount } from '../common/mount-table.ts';
import type { MachineSpec } from '../driver.ts';
import { RESOLV_CONF } from '../fence/uplink.ts';
import { Tree } from '../namespace/tree.ts';

export const INSIDE = {
  deno: '/deno/deno',
  libraries: '/deno/lib',
  cache: '/deno/cache',
  preload: '/deno/ready.js',
  program: '/program.ts',
  work: '/work',
};

/** Deno starts 150 ms later if it cannot write its cache. */
const CACHE_BYTES = 8 * 1024 * 1024;

/** Tells the supervisor that Deno works, so that whatever fails later is the program's doing. */
const PRELOAD = 'Deno.stdout.writeSync(new Uint8Array(1));\nDeno.stdin.readSync(new Uint8Array(1));\n';

const NETWORK_FILES = {
  '/etc/hosts': '127.0.0.1 localhost\n',
  '/etc/nsswitch.conf': 'hosts: files dns\n',
  '/etc/resolv.conf': RESOLV_CONF,
};

/** Before 2.34, glibc loads these when it first looks up a name. */
const RESOLVERS = ['libnss_files.so.2', 'libnss_dns.so.2', 'libresolv.so.2'];

/** Files of the host, by the path at which the sandbox has them. */
export type Runtime = Record<string, string>;

/** Deno, its loader and its libraries. */
export async function runtimeOf(deno: string, net: boolean): Promise<Runtime> {
  // This variable makes glibc's loader list them and exit.
  const env = { LD_TRACE_LOADED_OBJECTS: '1' };
  const { stdout } = await promisify(execFile)(deno, ['--version'], { env, cwd: '/', timeout: MINUTE });
  const needed = [...stdout.matchAll(/^\s*(?:(\S+) => )?(\/.*) \(0x/gm)].map(([, name, path = '']) => [
    name?.startsWith('/') === false ? `${INSIDE.libraries}/${name}` : (name ?? path),
    path,
  ]);
  const runtime: Runtime = { [INSIDE.deno]: deno, ...Object.fromEntries(needed) };
  const libc = runtime[`${INSIDE.libraries}/libc.so.6`];
  if (!net || !libc) return runtime;
  for (const name of RESOLVERS) {
    const path = join(dirname(libc), name);
    if (existsSync(path)) runtime[`${INSIDE.libraries}/${name}`] = path;
  }
  return runtime;
}

/** Fills `root`, in the sandbox's folder, and returns what must be mounted on it, in order. */
export function buildRoot(
  folder: string,
  spec: MachineSpec,
  { source, net }: NonNullable<MachineSpec['program']>,
  runtime: Runtime,
): Mount[] {
  const tree = new Tree(`${folder}/root`, undefined);
  tree.file(INSIDE.program, source);
  tree.file(INSIDE.preload, PRELOAD);
  if (net) for (const [path, content] of Object.entries(NETWORK_FILES)) tree.file(path, content);
  // All that Deno needs of /proc.
  tree.link('/proc/self/exe', INSIDE.deno);
  // The files are in memory, so a full directory must leave the program some.
  const size = Math.ceil(Math.min(spec.diskBytes, spec.memBytes / 2));
  return [
    share('./root', ''),
    ...Object.entries(runtime).map(([inside, path]) => share(path, tree.file(inside))),
    inMemory(tree.folder(INSIDE.work), size),
    inMemory(tree.folder(INSIDE.cache), CACHE_BYTES),
  ];
}

function share(source: string, target: string): Mount {
  return { source, target, type: 'none', options: 'bind,ro,nosuid,nodev' };
}

function inMemory(target: string, bytes: number): Mount {
  return {
    source: 'tmpfs',
    target,
    type: 'tmpfs',
    options: `nosuid,nodev,noexec,size=${bytes},nr_inodes=16k`,
  };
}

import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { MINUTE } from '../../host/clock.ts';
import type { Mount } from '../common/mount-table.ts';
import type { MachineSpec } from '../driver.ts';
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

/** Files of the host, by the path at which the sandbox has them. */
export type Runtime = Record<string, string>;

/** Deno, its loader and its libraries. */
export async function runtimeOf(deno: string): Promise<Runtime> {
  // This variable makes glibc's loader list them and exit.
  const env = { LD_TRACE_LOADED_OBJECTS: '1' };
  const { stdout } = await promisify(execFile)(deno, ['--version'], { env, cwd: '/', timeout: MINUTE });
  const needed = [...stdout.matchAll(/^\s*(?:(\S+) => )?(\/.*) \(0x/gm)].map(([, name, path = '']) => [
    name?.startsWith('/') === false ? `${INSIDE.libraries}/${name}` : (name ?? path),
    path,
  ]);
  return { [INSIDE.deno]: deno, ...Object.fromEntries(needed) };
}

/** Fills `root`, in the sandbox's folder, and returns what must be mounted on it, in order. */
export function buildRoot(folder: string, spec: MachineSpec, source: string, runtime: Runtime): Mount[] {
  const tree = new Tree(`${folder}/root`, undefined);
  tree.file(INSIDE.program, source);
  tree.file(INSIDE.preload, PRELOAD);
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

// A sandbox has two layers of namespaces. The outer holds the supervisor, which sees the host's files. In the inner,
// Deno is pid 1, so that it can signal nothing, itself included. It has no capabilities there, and the kernel refuses
// a new user namespace to a process whose root was changed, so it has no way out of that root.
import { shellWords } from '../../host/shell.ts';
import { MiB } from '../../kinds/quantity.ts';
import { joinCgroups, MAX_PROCESSES } from '../common/cgroups.ts';
import { pickCpus, spareUid } from '../common/draw.ts';
import { cgroupFor, type Host } from '../common/host.ts';
import type { MachineSpec } from '../driver.ts';
import { becomeUser } from '../namespace/boot.ts';
import { INSIDE } from './root.ts';

const MAX_OPEN_FILES = 1024;

/** In much less, V8 crashes as it starts. */
const SMALLEST_HEAP_MIB = 32;

/** Address space that Deno reserves and mostly never touches: code ranges and thread stacks. */
const RESERVED_BYTES = 1024 * MiB;

/** As any user but root, Deno loses at its start the capabilities that changing the root took. */
const ENTER_ROOT = ['unshare', '--map-user=1000', '--map-group=1000', '--root=.', `--wd=${INSIDE.work}`];

const ENVIRONMENT = {
  LD_LIBRARY_PATH: INSIDE.libraries,
  HOME: INSIDE.work,
  TMPDIR: INSIDE.work,
  DENO_DIR: INSIDE.cache,
  DENO_NO_UPDATE_CHECK: '1',
  DENO_NO_PACKAGE_JSON: '1',
  NO_COLOR: '1',
};

/** The script that becomes Deno, in the sandbox's folder. */
export function bootScript(spec: MachineSpec, host: Host, cgroupEntries: string[]): string {
  const command = [
    ...(host.isRoot ? becomeUser(spareUid(spec.id)) : ['setpriv', '--no-new-privs']),
    ...limits(spec, host),
    ...ENTER_ROOT,
    ...denoCommand(spec),
  ];
  return `set -e
exec 2>&3 3>&-
echo 1000 >/proc/self/oom_score_adj
${joinCgroups(cgroupEntries)}
mount --no-mtab --no-canonicalize --all --fstab fstab
cd root
unset PWD OLDPWD
export ${shellWords(...Object.entries(ENVIRONMENT).map(([name, value]) => `${name}=${value}`))}
exec ${shellWords(...command)}
`;
}

function denoCommand({ memBytes, program }: MachineSpec): string[] {
  return [
    INSIDE.deno,
    'run',
    '--quiet',
    '--no-prompt',
    '--no-config',
    '--no-lock',
    '--no-remote',
    '--no-npm',
    '--no-code-cache',
    `--allow-read=${INSIDE.work}`,
    `--allow-write=${INSIDE.work}`,
    ...(program?.net ? ['--allow-net'] : []),
    // V8 cannot see the cap, and would collect garbage too late.
    `--v8-flags=--max-old-space-size=${Math.max(SMALLEST_HEAP_MIB, Math.ceil(memBytes / MiB))}`,
    `--preload=${INSIDE.preload}`,
    INSIDE.program,
  ];
}

function limits(spec: MachineSpec, host: Host): string[] {
  return [
    'prlimit',
    '--core=0',
    `--nofile=${MAX_OPEN_FILES}`,
    // The supervisor enforces the cap. This bounds what a program can take between two of its looks.
    ...(cgroupFor(host, 'memory') ? [] : [`--data=${2 * spec.memBytes + RESERVED_BYTES}`]),
    ...(cgroupFor(host, 'pids') ? [] : [`--nproc=${MAX_PROCESSES}`]),
    ...(cgroupFor(host, 'cpu') ? [] : ['taskset', '--cpu-list', pickCpus(spec.id, spec.cpus).join(',')]),
  ];
}

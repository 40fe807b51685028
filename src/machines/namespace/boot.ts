// A guest has two layers of namespaces. The outer (mount, pid, network, ipc) is where its files are put in place and
// where its init then waits. The inner user namespace makes the agent root, with no power over the outer layer.
// A node has no inner layer: its agent is the host's root.
import { shellWords } from '../../host/shell.ts';
import { joinCgroups, MAX_PROCESSES } from '../common/cgroups.ts';
import { pickCpus } from '../common/draw.ts';
import { cgroupFor, type Host } from '../common/host.ts';
import type { MachineSpec } from '../driver.ts';
import { AGENT } from './root.ts';

/** Node reserves about this much before it runs anything, mostly as thread stacks that it never touches. */
const SMALLEST_DATA_LIMIT = 256 * 1024 * 1024;

/** No journal, no spare superblocks, nothing zeroed: the disk does not outlive its mount, and is made in 5 ms. */
const MKE2FS = 'mke2fs -q -F -t ext4 -b 4096 -m 0 -O ^has_journal,^resize_inode,sparse_super2';
const MKE2FS_EXTENDED = 'lazy_itable_init=1,nodiscard,num_backup_sb=0';

export const ENTER_INNER = ['unshare', '--map-root-user', '--uts'];

/**
 * Root needs no user namespace for the outer layer, and could not mount a disk image in one.
 * `uplink`, from `withUplink`, brings the network namespace and an ordinary user's user namespace.
 */
export function enterOuter(host: Host, uplink?: string[]): string[] {
  const own = uplink ? [] : [...(host.isRoot ? [] : ['--map-root-user']), '--net'];
  return [...(uplink ?? []), 'unshare', ...own, '--mount', '--pid', '--ipc', '--uts', '--kill-child'];
}

/** Changing uid clears the signal that ties init's life to its parent's, so it is set again. */
export function becomeUser(uid: number | undefined): string[] {
  if (uid === undefined) return [];
  return [
    'setpriv',
    `--reuid=${uid}`,
    `--regid=${uid}`,
    '--clear-groups',
    '--no-new-privs',
    '--pdeathsig=KILL',
  ];
}

export interface Boot {
  spec: MachineSpec;
  host: Host;
  /** Whom root hands the guest to, unless it is a node. */
  uid: number | undefined;
  /** A file to write to for each cgroup that the guest joins. */
  cgroupEntries: string[];
}

/**
 * The script that runs as pid 1 of the outer layer, in the machine's folder, with the agent's socket as descriptor 3.
 * Each program in it costs a millisecond or two of every rental.
 */
export function bootScript({ spec, host, uid, cgroupEntries }: Boot): string {
  const name = shellWords(spec.hostname);
  const makeDisk = `${MKE2FS} -E ${MKE2FS_EXTENDED},root_owner=${uid ?? 0}:${uid ?? 0} -d root disk ${Math.floor(spec.diskBytes / 1024)}k`;
  const init =
    spec.flavor === 'node'
      ? ['unshare', '--cgroup', 'sh', '-c', nodePreamble(host) + initScript([])]
      : [...becomeUser(uid), 'sh', '-c', initScript([...fallbackLimits(spec, host), ...ENTER_INNER])];
  return `set -e
umask 022
exec 4>exit-status
${joinCgroups(cgroupEntries)}
{
  set +e
  ip link set lo up
  echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start
  echo ${name} >/proc/sys/kernel/hostname || hostname ${name}
} 2>/dev/null &
${host.hasDiskImages ? `${makeDisk} >/dev/null` : ''}
mount --no-mtab --no-canonicalize --all --fstab fstab
wait
cd root
pivot_root . .
umount --no-mtab --no-canonicalize --lazy .
cd /
unset OLDPWD
exec ${shellWords(...init, 'init')}
`;
}

/**
 * A shell reaps orphans while it waits. Once the agent runs, the guest controls every path, so init must never again
 * start a program or open a file: it passes on the start of the agent's log with builtins alone.
 */
function initScript(wrappers: string[]): string {
  const agent = shellWords(...wrappers, AGENT.node, `${AGENT.files}/start.cjs`);
  return `exec 5<${AGENT.log}
(LD_LIBRARY_PATH=${AGENT.libraries} exec ${agent} >>${AGENT.log} 2>&1 4>&- 5<&-) &
exec 3<&-
wait $!
echo $? >&4
for _ in 1 2 3 4 5 6; do read -r line <&5 && printf '%.200s\\n' "$line"; done`;
}

/** In cgroup v2 the kubelet can divide up the node's group only if no process is directly in it. */
function nodePreamble(host: Host): string {
  const leaf = '/sys/fs/cgroup/init';
  return cgroupFor(host, 'memory')?.version === 2 ? `mkdir ${leaf} && echo 0 >${leaf}/cgroup.procs\n` : '';
}

function fallbackLimits(spec: MachineSpec, host: Host): string[] {
  const rlimits = [
    ...(cgroupFor(host, 'memory') ? [] : [`--data=${Math.max(spec.memBytes, SMALLEST_DATA_LIMIT)}`]),
    ...(cgroupFor(host, 'pids') ? [] : [`--nproc=${MAX_PROCESSES}`]),
    ...(host.hasDiskImages ? [] : [`--fsize=${spec.diskBytes}`]),
  ];
  return [
    ...(rlimits.length > 0 ? ['prlimit', ...rlimits] : []),
    ...(cgroupFor(host, 'cpu') ? [] : ['taskset', '--cpu-list', pickCpus(spec.id, spec.cpus).join(',')]),
  ];
}

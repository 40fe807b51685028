import { existsSync } from 'node:fs';
import { TenderError } from '../../host/errors.ts';
import { ensureProgram, NODE_PROGRAMS } from '../../host/install/ensure.ts';
import type { Cgroup } from '../common/cgroups.ts';
import { pickCpus } from '../common/draw.ts';
import { hasProgram, type Host } from '../common/host.ts';
import type { Mount } from '../common/mount-table.ts';
import type { MachineSpec } from '../driver.ts';
import { TUN } from '../fence/uplink.ts';
import { NODE_BIN } from '../node-protocol.ts';
import { Tree } from './tree.ts';

const CONTROLLERS = ['cpu', 'cpuset', 'memory', 'pids'];

/** The kubelet sets these for the whole host unless they already have these values, so it is shown plain files. */
const KUBELET_SYSCTLS = {
  'vm/overcommit_memory': 1,
  'vm/panic_on_oom': 0,
  'kernel/panic': 10,
  'kernel/panic_on_oops': 1,
  'kernel/keys/root_maxkeys': 1_000_000,
  'kernel/keys/root_maxbytes': 25_000_000,
};

export type NodePrograms = { name: string; path: string }[];

/** Installs those that are missing. Throws if the host cannot run a node. */
export async function findNodePrograms(host: Host): Promise<NodePrograms> {
  const lacking = CONTROLLERS.find((name) => !host.cgroups.some((group) => group.controllers.includes(name)));
  const need =
    (!host.hasDiskImages && 'root, loop devices and mke2fs') ||
    (lacking && `the ${lacking} cgroup controller`) ||
    (!existsSync(TUN) && TUN) ||
    ['ip', 'nft', 'perl', 'tar'].find((program) => !hasProgram(program));
  if (need) {
    throw new TenderError('StartFailed', `a node needs ${need}`, {
      next: 'Provide that on the host, or rent nodes from a bidder on another.',
    });
  }
  return Promise.all(NODE_PROGRAMS.map(async (name) => ({ name, path: await ensureProgram(name) })));
}

/** Adds to an ordinary guest's files what a kubelet needs, and returns what must be mounted after that guest's mounts. */
export function equipNode(
  folder: string,
  spec: MachineSpec,
  cgroups: Cgroup[],
  programs: NodePrograms,
): Mount[] {
  const root = new Tree(`${folder}/root`, undefined);
  // The kubelet does not start without this, and the real one is the host's log.
  root.link('/dev/kmsg', 'null');
  return [
    ...programs.map(({ name, path }) => bind(path, root.file(`${NODE_BIN}/${name}`), 'bind,ro')),
    bind(TUN, root.file(TUN)),
    { source: 'sysfs', target: root.folder('/sys'), type: 'sysfs', options: 'ro,nosuid,nodev,noexec' },
    ...cgroupMounts(cgroups),
    // Network settings belong to the guest's namespace. Read-only does not reach the mount below.
    bind('./root/proc/sys/net', '/proc/sys/net'),
    bind('./root/proc/sys', '/proc/sys', 'rbind,ro'),
    ...standIns(new Tree(`${folder}/stand-ins`, undefined), spec)
      .filter((path) => existsSync(path))
      .map((path) => bind(`./stand-ins${path}`, path, 'bind,ro')),
  ];
}

/** The guest sees only its own groups, each as the root of its hierarchy. */
function cgroupMounts(cgroups: Cgroup[]): Mount[] {
  const target = '/sys/fs/cgroup';
  const unified = cgroups.find(({ version }) => version === 2);
  if (unified) return [bind(`${unified.path}/guest`, target)];
  return [
    { source: 'cgroups', target, type: 'tmpfs', options: 'mode=755' },
    ...cgroups.map(({ path, controllers }) =>
      bind(path, `${target}/${controllers.join(',').replace('name=', '')}`, 'bind,X-mount.mkdir'),
    ),
  ];
}

/** Makes the files that cover the kernel's. From them the kubelet learns the rented size rather than the host's. */
function standIns(tree: Tree, { id, cpus, memBytes }: MachineSpec): string[] {
  const system = tree.folder('/sys/devices/system');
  // The kubelet counts every CPU, and binds its pods to those that are online, which must therefore be real.
  const online = pickCpus(id, cpus).toSorted((a, b) => a - b);
  const offline = Array.from({ length: cpus - online.length }, (_, index) => Math.max(...online) + 1 + index);
  tree.file(`${system}/cpu/online`, `${online.join(',')}\n`);
  for (const cpu of [...online, ...offline]) {
    tree.file(`${system}/cpu/cpu${cpu}/topology/core_id`, `${cpu}\n`);
    tree.file(`${system}/cpu/cpu${cpu}/topology/physical_package_id`, '0\n');
    tree.folder(`${system}/cpu/cpu${cpu}/cache`);
  }
  const kib = Math.floor(memBytes / 1024);
  const memory = { MemTotal: kib, MemFree: kib, MemAvailable: kib, SwapTotal: 0, SwapFree: 0 };
  const meminfo = Object.entries(memory).map(([name, value]) => `${name}: ${value} kB\n`);
  return [
    system,
    tree.folder('/sys/kernel/mm/hugepages'),
    tree.file('/proc/meminfo', meminfo.join('')),
    ...Object.entries(KUBELET_SYSCTLS).map(([name, value]) => tree.file(`/proc/sys/${name}`, `${value}\n`)),
  ];
}

function bind(source: string, target: string, options = 'bind'): Mount {
  return { source, target, type: 'none', options };
}

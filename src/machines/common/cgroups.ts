import {
  accessSync,
  constants,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  writeFileSync,
} from 'node:fs';
import { rmdir } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { backoff, delay, systemClock } from '../../host/clock.ts';
import { codeOf } from '../../host/errors.ts';
import { shellWords } from '../../host/shell.ts';
import type { MachineSpec } from '../driver.ts';
import { pickCpus } from './draw.ts';
import type { Mounted } from './mount-table.ts';

export type Controller = 'cpu' | 'memory' | 'pids';

export interface Cgroup {
  version: 1 | 2;
  path: string;
  controllers: string[];
}

export const MAX_PROCESSES = 1024;
const MAX_NODE_PROCESSES = 16_384;

/** In cgroup v2 a group with processes cannot limit its children, so the daemon must run in a leaf of this name. */
export const DAEMON_GROUP = 'tender-daemon';

const LIMITING: string[] = ['cpu', 'memory', 'pids'] satisfies Controller[];
const CPU_PERIOD = 100_000;

/** The groups under which we may make our own. `membership` is the text of /proc/self/cgroup. */
export function findCgroups(membership: string, mounts: Mounted[]): Cgroup[] {
  return writableGroups(membership, mounts, (name) => LIMITING.includes(name));
}

/** As `findCgroups`, with every controller: a kubelet makes groups wherever it can, and all must lie under ours. */
export function findAllCgroups(membership: string, mounts: Mounted[]): Cgroup[] {
  const groups = writableGroups(membership, mounts, Boolean);
  // A kubelet uses one version only.
  const version = groups.find(({ controllers }) => controllers.includes('memory'))?.version;
  return groups.filter((group) => group.version === version);
}

function writableGroups(membership: string, mounts: Mounted[], wanted: (name: string) => boolean): Cgroup[] {
  return membership.split('\n').flatMap((line): Cgroup[] => {
    const [, names, own] = line.match(/^\d+:([^:]*):(.*)$/) ?? [];
    if (names === undefined || own === undefined) return [];
    const listed = names.split(',');
    const mount = mounts.find(({ type, options }) =>
      names ? type === 'cgroup' && listed.every((name) => options.includes(name)) : type === 'cgroup2',
    );
    if (!mount || relative(mount.root, own).startsWith('..')) return [];
    const path = join(mount.point, relative(mount.root, own));
    const group: Cgroup = names ? { version: 1, path, controllers: listed } : unifiedParent(path);
    const controllers = group.controllers.filter(wanted);
    return controllers.length > 0 && isWritable(group.path) ? [{ ...group, controllers }] : [];
  });
}

/** Makes a group with the machine's limits. Returns the file to which a process writes 0 to join it. */
export function createCgroup({ version, path, controllers }: Cgroup, spec: MachineSpec): string {
  const quota = Math.max(1000, Math.round(spec.cpus * CPU_PERIOD));
  const set = (file: string, value: string | number) => writeFileSync(join(path, file), String(value));
  const setIfThere = (file: string, value: number) => existsSync(join(path, file)) && set(file, value);

  const delegate = (file: string) => set(file, controllers.map((name) => `+${name}`).join(' '));
  const isNode = spec.flavor === 'node';

  if (version === 2) delegate('../cgroup.subtree_control');
  mkdirSync(path);
  if (controllers.includes('pids')) set('pids.max', isNode ? MAX_NODE_PROCESSES : MAX_PROCESSES);
  if (version === 2) {
    if (controllers.includes('cpu')) set('cpu.max', `${quota} ${CPU_PERIOD}`);
    if (controllers.includes('memory')) set('memory.max', spec.memBytes);
    setIfThere('memory.swap.max', 0);
    if (isNode) delegate('cgroup.subtree_control');
    // A guest can mount the group that it is in, and may own its files. The limits stay one level up, out of sight.
    mkdirSync(join(path, 'guest'));
    return join(path, 'guest/cgroup.procs');
  }
  if (controllers.includes('memory')) set('memory.limit_in_bytes', spec.memBytes);
  setIfThere('memory.memsw.limit_in_bytes', spec.memBytes);
  if (controllers.includes('cpuset')) {
    set('cpuset.mems', readFileSync(join(path, '../cpuset.mems'), 'utf8'));
    set('cpuset.cpus', pickCpus(spec.id, spec.cpus).join(','));
  }
  try {
    // A node has its cpuset instead. Under a quota, a pod with a higher limit would be refused its own.
    if (controllers.includes('cpu') && !isNode) set('cpu.cfs_quota_us', quota);
  } catch (error) {
    // A quota above the parent's is refused. The parent's then holds.
    if (codeOf(error) !== 'EINVAL') throw error;
  }
  // Moving one thread needs no global lock, whereas `cgroup.procs` can wait many milliseconds for one.
  return join(path, 'tasks');
}

/** The lines with which a script joins groups, given the files that `createCgroup` returned. */
export function joinCgroups(entries: string[]): string {
  return entries.map((entry) => `echo 0 >${shellWords(entry)}`).join('\n');
}

export function sawOomKill({ version, path, controllers }: Cgroup): boolean {
  const events = join(path, version === 1 ? 'memory.oom_control' : 'memory.events');
  return (
    controllers.includes('memory') &&
    existsSync(events) &&
    /^oom_kill [1-9]/m.test(readFileSync(events, 'utf8'))
  );
}

/** Removes a group and those below it. A group stays busy for a moment after its last process has died. */
export async function removeCgroup(path: string): Promise<void> {
  for (let attempt = 0; existsSync(path); attempt++) {
    try {
      await rmdir(path);
    } catch (error) {
      if (codeOf(error) !== 'EBUSY' || attempt === 15) throw error;
      const children = childrenOf(path);
      for (const child of children) await removeCgroup(child);
      if (children.length === 0) await delay(systemClock, backoff(attempt, 1, 1000));
    }
  }
}

/** In cgroup v1 a frozen process outlives SIGKILL, and runc freezes containers now and then. */
export function thaw(path: string): void {
  try {
    writeFileSync(join(path, 'freezer.state'), 'THAWED');
    for (const child of childrenOf(path)) thaw(child);
  } catch {
    // The group has just been removed.
  }
}

function childrenOf(path: string): string[] {
  return readdirSync(path, { withFileTypes: true })
    .filter((entry) => entry.isDirectory())
    .map(({ name }) => join(path, name));
}

function unifiedParent(own: string): Cgroup {
  const path = basename(own) === DAEMON_GROUP ? dirname(own) : own;
  // Only the root of the hierarchy, which has no type, may have both processes and limited children.
  const usable = path !== own || !existsSync(join(path, 'cgroup.type'));
  const offered = join(path, 'cgroup.controllers');
  const names = usable && existsSync(offered) ? readFileSync(offered, 'utf8').split(/\s/) : [];
  return { version: 2, path, controllers: names };
}

export function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

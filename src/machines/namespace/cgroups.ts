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
import type { MachineSpec } from '../driver.ts';
import type { Mounted } from './mount-table.ts';

export type Controller = 'cpu' | 'memory' | 'pids';

export interface Cgroup {
  version: 1 | 2;
  path: string;
  controllers: Controller[];
}

export const MAX_PROCESSES = 1024;

/** In cgroup v2 a group with processes cannot limit its children, so the daemon must run in a leaf of this name. */
export const DAEMON_GROUP = 'tender-daemon';

const CONTROLLERS: Controller[] = ['cpu', 'memory', 'pids'];
const CPU_PERIOD = 100_000;

/** The groups under which we may make our own. `membership` is the text of /proc/self/cgroup. */
export function findCgroups(membership: string, mounts: Mounted[]): Cgroup[] {
  return membership.split('\n').flatMap((line): Cgroup[] => {
    const [, names, own] = line.match(/^\d+:([^:]*):(.*)$/) ?? [];
    if (names === undefined || own === undefined) return [];
    const listed = names.split(',');
    const mount = mounts.find(({ type, options }) =>
      names ? type === 'cgroup' && listed.every((name) => options.includes(name)) : type === 'cgroup2',
    );
    if (!mount || relative(mount.root, own).startsWith('..')) return [];
    const path = join(mount.point, relative(mount.root, own));
    const group: Cgroup = names ? { version: 1, path, controllers: among(listed) } : unifiedParent(path);
    return group.controllers.length > 0 && isWritable(group.path) ? [group] : [];
  });
}

/** Makes a group with the machine's limits. Returns the file to which a process writes 0 to join it. */
export function createCgroup({ version, path, controllers }: Cgroup, spec: MachineSpec): string {
  const quota = Math.max(1000, Math.round(spec.cpus * CPU_PERIOD));
  const set = (file: string, value: string | number) => writeFileSync(join(path, file), String(value));
  const setIfThere = (file: string, value: number) => existsSync(join(path, file)) && set(file, value);

  if (version === 2) set('../cgroup.subtree_control', controllers.map((name) => `+${name}`).join(' '));
  mkdirSync(path);
  if (controllers.includes('pids')) set('pids.max', MAX_PROCESSES);
  if (version === 2) {
    if (controllers.includes('cpu')) set('cpu.max', `${quota} ${CPU_PERIOD}`);
    if (controllers.includes('memory')) set('memory.max', spec.memBytes);
    setIfThere('memory.swap.max', 0);
    // A guest can mount the group that it is in, and may own its files. The limits stay one level up, out of sight.
    mkdirSync(join(path, 'guest'));
    return join(path, 'guest/cgroup.procs');
  }
  if (controllers.includes('memory')) set('memory.limit_in_bytes', spec.memBytes);
  setIfThere('memory.memsw.limit_in_bytes', spec.memBytes);
  try {
    if (controllers.includes('cpu')) set('cpu.cfs_quota_us', quota);
  } catch (error) {
    // A quota above the parent's is refused. The parent's then holds.
    if (codeOf(error) !== 'EINVAL') throw error;
  }
  // Moving one thread needs no global lock, whereas `cgroup.procs` can wait many milliseconds for one.
  return join(path, 'tasks');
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
      const children = readdirSync(path, { withFileTypes: true }).filter((entry) => entry.isDirectory());
      for (const { name } of children) await removeCgroup(join(path, name));
      if (children.length === 0) await delay(systemClock, backoff(attempt, 1, 1000));
    }
  }
}

function unifiedParent(own: string): Cgroup {
  const path = basename(own) === DAEMON_GROUP ? dirname(own) : own;
  // Only the root of the hierarchy, which has no type, may have both processes and limited children.
  const usable = path !== own || !existsSync(join(path, 'cgroup.type'));
  const offered = join(path, 'cgroup.controllers');
  const names = usable && existsSync(offered) ? readFileSync(offered, 'utf8').split(/\s/) : [];
  return { version: 2, path, controllers: among(names) };
}

function among(names: string[]): Controller[] {
  return CONTROLLERS.filter((controller) => names.includes(controller));
}

export function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

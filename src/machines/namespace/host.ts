import { readFileSync } from 'node:fs';
import { sha256 } from '../../host/hash.ts';
import { findProgram } from '../../host/programs.ts';
import { type Cgroup, type Controller, findCgroups, isWritable } from './cgroups.ts';
import { type Mounted, parseMountinfo } from './mount-table.ts';

/** What this host offers for building guests. */
export interface Host {
  isRoot: boolean;
  mounts: Mounted[];
  cgroups: Cgroup[];
  /** Whether a guest's disk can be a filesystem of its own, rather than a folder. */
  hasDiskImages: boolean;
}

/** A guest's programs are the host's system ones, so those are the only ones that can set it up. */
export const SYSTEM_PATH = '/usr/sbin:/usr/bin:/sbin:/bin';

/** Ranges that neither distributions nor systemd hand out. The second fits in a container with 65,536 uids. */
const SPARE_UIDS = [
  { first: 0x7000_0000, count: 0x0400_0000 },
  { first: 60_706, count: 478 },
] as const;

export function surveyHost(): Host {
  const isRoot = process.geteuid?.() === 0;
  const mounts = parseMountinfo(readFileSync('/proc/self/mountinfo', 'utf8'));
  return {
    isRoot,
    mounts,
    cgroups: findCgroups(readFileSync('/proc/self/cgroup', 'utf8'), mounts),
    hasDiskImages: isRoot && isWritable('/dev/loop-control') && hasProgram('mke2fs'),
  };
}

export function hasProgram(name: string): boolean {
  return findProgram(name, SYSTEM_PATH) !== undefined;
}

export function cgroupFor(host: Host, controller: Controller): Cgroup | undefined {
  return host.cgroups.find(({ controllers }) => controllers.includes(controller));
}

/** The uid and gid that root gives a guest. Two guests that drew the same would still share no namespace. */
export function spareUid(id: string): number {
  const mapped = readFileSync('/proc/self/uid_map', 'utf8').trim().split('\n');
  const fits = ({ first, count }: { first: number; count: number }) =>
    mapped.some((line) => {
      const [start = 0, , length = 0] = line.trim().split(/\s+/).map(Number);
      return start <= first && first + count <= start + length;
    });
  const { first, count } = SPARE_UIDS.find(fits) ?? SPARE_UIDS[1];
  return first + draw(id, count);
}

/** `count` of the CPUs that we may use, chosen by id so that guests spread over them. */
export function pickCpus(id: string, count: number): number[] {
  const ranges = readFileSync('/proc/self/status', 'utf8').match(/^Cpus_allowed_list:\s*(.*)/m)?.[1] ?? '0';
  const allowed = ranges.split(',').flatMap((range) => {
    const [first = 0, last = first] = range.split('-').map(Number);
    return Array.from({ length: last - first + 1 }, (_, offset) => first + offset);
  });
  const start = draw(id, allowed.length);
  return [...allowed.slice(start), ...allowed.slice(0, start)].slice(0, Math.ceil(count));
}

function draw(id: string, below: number): number {
  return sha256(id).readUInt32BE() % below;
}

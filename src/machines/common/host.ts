import { readFileSync } from 'node:fs';
import { findProgram } from '../../host/programs.ts';
import type { Flavor } from '../../kinds/machine.ts';
import { type Cgroup, type Controller, findAllCgroups, findCgroups, isWritable } from './cgroups.ts';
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

export function surveyHost(flavor?: Flavor): Host {
  const find = flavor === 'node' ? findAllCgroups : findCgroups;
  const isRoot = process.geteuid?.() === 0;
  const mounts = parseMountinfo(readFileSync('/proc/self/mountinfo', 'utf8'));
  return {
    isRoot,
    mounts,
    cgroups: find(readFileSync('/proc/self/cgroup', 'utf8'), mounts),
    hasDiskImages: isRoot && isWritable('/dev/loop-control') && hasProgram('mke2fs'),
  };
}

export function hasProgram(name: string): boolean {
  return findProgram(name, SYSTEM_PATH) !== undefined;
}

export function cgroupFor(host: Host, controller: Controller): Cgroup | undefined {
  return host.cgroups.find(({ controllers }) => controllers.includes(controller));
}

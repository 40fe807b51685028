import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { machineSpec } from '../../../test/support/guests.ts';
import { scratch } from '../../../test/support/scratch.ts';
import { createCgroup, findCgroups } from './cgroups.ts';
import { parseMountinfo } from './mount-table.ts';

test('v1 groups are found where controllers share a mount of part of the tree', () => {
  const point = join(scratch(), 'cpu and more');
  mkdirSync(join(point, 'own'), { recursive: true });
  const mounts = parseMountinfo(
    `1 0 0:1 /box ${point.replaceAll(' ', '\\040')} rw shared:1 - cgroup none rw,cpu,cpuacct`,
  );
  expect(findCgroups('2:memory:/box\n1:cpu,cpuacct:/box/own\n', mounts)).toEqual([
    { version: 1, path: join(point, 'own'), controllers: ['cpu'] },
  ]);
});

test('a v2 group is used only when the daemon has a leaf of its own, and limits sit above the guest', () => {
  const point = scratch();
  const unit = join(point, 'unit');
  mkdirSync(join(unit, 'tender-daemon'), { recursive: true });
  writeFileSync(join(unit, 'cgroup.type'), 'domain\n');
  writeFileSync(join(unit, 'cgroup.controllers'), 'io memory pids\n');
  const mounts = parseMountinfo(`1 0 0:1 / ${point} rw - cgroup2 none rw`);
  expect(findCgroups('0::/unit\n', mounts)).toEqual([]);

  const [parent] = findCgroups('0::/unit/tender-daemon\n', mounts);
  expect(parent).toEqual({ version: 2, path: unit, controllers: ['memory', 'pids'] });
  const entry = createCgroup({ ...parent, path: join(unit, 'a') }, machineSpec({ memBytes: 4096 }));
  expect(entry).toBe(join(unit, 'a/guest/cgroup.procs'));
  expect(readFileSync(join(unit, 'a/memory.max'), 'utf8')).toBe('4096');
  expect(readFileSync(join(unit, 'cgroup.subtree_control'), 'utf8')).toBe('+memory +pids');
});

import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { HomeEntry } from '../host/home.ts';

/**
 * - `state` is copied as of one moment, and restored as a whole.
 * - `data` is copied after that, piece by piece. A piece that a home still has is newer, and stays.
 * - `local` belongs to this host and its processes, or can be made again.
 */
const SORTS: Record<HomeEntry, 'state' | 'data' | 'local'> = {
  'config.yaml': 'state',
  'kubectl.json': 'state',
  'market.json': 'state',
  'replica.json': 'state',
  'store.db': 'state',
  'store.json': 'state',
  'vault.json': 'state',
  vault: 'state',
  components: 'state',
  clusters: 'data',
  images: 'data',
  'console.html': 'local',
  'daemon.sock': 'local',
  'daemon.log': 'local',
  lock: 'local',
  ballast: 'local',
  restoring: 'local',
  ssh: 'local',
  machines: 'local',
  qemu: 'local',
  firecracker: 'local',
  sandboxes: 'local',
};

const namesOf = (sort: string) => Object.entries(SORTS).flatMap(([name, its]) => (its === sort ? name : []));
export const STATE = namesOf('state');
export const DATA = namesOf('data');

const NAME = /^[\w-][\w.-]{0,254}$/;
const MAX_DEPTH = 4;
/** SQLite's own files, and drafts. */
const PASSING = /\.db-(wal|shm|journal)$|\.new$/;
const DATA_FILE = /^(clusters\/[^/]+\/(snapshot\.db|ports\.json)|images\/[0-9a-f]{64}\.tar)$/;

/** Whether a backup can hold a file at this path. No such path leads out of a home, or names a process to signal. */
export function isBackedUp(path: string): boolean {
  const steps = path.split('/');
  const [top = ''] = steps;
  if (steps.length > MAX_DEPTH || !steps.every((step) => NAME.test(step)) || PASSING.test(path)) return false;
  const isFolder = !top.includes('.');
  return STATE.includes(top) ? isFolder === steps.length > 1 : DATA_FILE.test(path);
}

/** The files at and below these names that a backup holds, as paths from `dir`, in order. */
export function filesIn(dir: string, names: string[]): string[] {
  return names.toSorted().flatMap((path) => {
    const stats = statSync(join(dir, path), { throwIfNoEntry: false });
    if (stats?.isFile()) return isBackedUp(path) ? path : [];
    if (!stats?.isDirectory() || path.split('/').length >= MAX_DEPTH) return [];
    return filesIn(
      dir,
      readdirSync(join(dir, path)).map((name) => `${path}/${name}`),
    );
  });
}

export function hasStore(paths: string[]): boolean {
  return paths.includes('store.db') || paths.includes('store.json');
}

import { existsSync, readdirSync } from 'node:fs';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import type { Cluster } from '../../kinds/cluster.ts';
import { MiB } from '../../kinds/quantity.ts';
import { PlaneFolder } from './folder.ts';
import { Plane, type Surroundings } from './plane.ts';

/** About what the four programs of a small cluster take. As much again is left for the daemon and the host. */
const PLANE_MEMORY = 512 * MiB;

export type OpenPlane = Pick<Plane, 'cluster' | 'url' | 'renewalDue' | 'advance' | 'close'>;

/** Where control planes have their files and processes, by their clusters' uids. The simulation supplies its own. */
export interface PlaneHost {
  /** How many may run at once. */
  readonly room: number;
  uids(): string[];
  folderOf(uid: string): Pick<PlaneFolder, 'running' | 'halt' | 'remove'>;
  open(cluster: Cluster, surroundings: Omit<Surroundings, 'folder'>): Promise<OpenPlane>;
}

/** Each cluster gets a folder in `dir`. */
export function planesIn(dir: string): PlaneHost {
  const folderOf = (uid: string) => new PlaneFolder(join(dir, uid));
  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return {
    room: Math.max(1, Math.floor(memory / PLANE_MEMORY) - 1),
    uids: () =>
      (existsSync(dir) ? readdirSync(dir, { withFileTypes: true }) : []).flatMap((entry) =>
        entry.isDirectory() ? entry.name : [],
      ),
    folderOf,
    open: (cluster, surroundings) =>
      Plane.open(cluster, { ...surroundings, folder: folderOf(cluster.metadata.uid) }),
  };
}

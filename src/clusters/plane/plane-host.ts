import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Cluster } from '../../kinds/cluster.ts';
import { PlaneFolder } from './folder.ts';
import { Plane, type Surroundings } from './plane.ts';

export type OpenPlane = Pick<Plane, 'cluster' | 'url' | 'renewalDue' | 'advance' | 'close'>;

/** Where control planes have their files and processes, by their clusters' uids. The simulation supplies its own. */
export interface PlaneHost {
  uids(): string[];
  folderOf(uid: string): Pick<PlaneFolder, 'running' | 'halt' | 'remove'>;
  open(cluster: Cluster, surroundings: Omit<Surroundings, 'folder'>): Promise<OpenPlane>;
}

/** Each cluster gets a folder in `dir`. */
export function planesIn(dir: string): PlaneHost {
  const folderOf = (uid: string) => new PlaneFolder(join(dir, uid));
  return {
    uids: () =>
      (existsSync(dir) ? readdirSync(dir, { withFileTypes: true }) : []).flatMap((entry) =>
        entry.isDirectory() ? entry.name : [],
      ),
    folderOf,
    open: (cluster, surroundings) =>
      Plane.open(cluster, { ...surroundings, folder: folderOf(cluster.metadata.uid) }),
  };
}

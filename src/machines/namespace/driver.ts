import { folderDriver } from '../common/folder-driver.ts';
import type { Driver } from '../driver.ts';
import { checkHost } from './check.ts';
import { NamespaceMachine } from './machine.ts';

/** Guests made of Linux namespaces, each with a folder in `dir`. */
export function namespaceDriver({ dir }: { dir: string }): Driver {
  return {
    sharesKernel: true,
    flavors: process.geteuid?.() === 0 ? ['node'] : [],
    ...folderDriver(dir, checkHost, (folder) => new NamespaceMachine(folder)),
  };
}

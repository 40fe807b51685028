import type { Driver } from '../driver.ts';
import { vmDriver } from '../vm/driver.ts';
import { QemuMonitor } from './monitor.ts';

/** MicroVMs that need neither root nor user namespaces, each with a folder in `dir`. */
export function qemuDriver({ dir }: { dir: string }): Driver {
  return vmDriver(dir, new QemuMonitor());
}

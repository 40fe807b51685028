import type { Driver } from '../driver.ts';
import { vmDriver } from '../vm/driver.ts';
import { FirecrackerMonitor } from './monitor.ts';

/** Jailed microVMs that need root and KVM, each with a folder in `dir`. */
export function firecrackerDriver({ dir }: { dir: string }): Driver {
  return vmDriver(dir, new FirecrackerMonitor());
}

import { ensureProgram } from '../../host/install/ensure.ts';
import { folderDriver } from '../common/folder-driver.ts';
import type { Driver } from '../driver.ts';
import { checkSandboxes } from './check.ts';
import { Sandbox } from './sandbox.ts';

/** Sandboxes that each run one TypeScript program on Deno, with a folder in `dir`. */
export function denoDriver({ dir }: { dir: string }): Driver {
  return {
    sharesKernel: true,
    flavors: [],
    ...folderDriver(dir, checkSandboxes, (folder) => new Sandbox(folder)),
    async prepare(_flavor, waiter) {
      await ensureProgram('deno', waiter);
    },
  };
}

import { renameSync } from 'node:fs';
import { join } from 'node:path';
import type { Waiter } from '../../host/install/shared-job.ts';
import type { Flavor } from '../../kinds/machine.ts';
import { MiB } from '../../kinds/quantity.ts';
import { folderDriver, type Machine } from '../common/folder-driver.ts';
import { Folder } from '../common/folder.ts';
import type { Driver, MachineSpec } from '../driver.ts';
import { checkImageTools } from '../images/ensure.ts';
import { VmMachine } from './machine.ts';
import type { Monitor } from './monitor.ts';
import { spareSpec, WarmPool } from './pool.ts';

const LEAST_MEMORY = { base: 128 * MiB, full: 256 * MiB, node: 512 * MiB };

/** VMs of one monitor, each with a folder in `dir`. */
export function vmDriver(dir: string, monitor: Monitor): Driver {
  const check = async () => [...(await monitor.check()), ...(await checkImageTools())];
  const poolDir = join(dir, '.warm');
  const spares = folderDriver(poolDir, check, (folder) => new VmMachine(folder, monitor));
  const pool = new WarmPool(poolDir, { ...spares, prepare });

  /** Makes a machine of the pool the one in `folder`, if there is one that fits and still runs. */
  async function takeSpare(folder: Folder, spec: MachineSpec): Promise<boolean> {
    const id = pool.take(spec);
    if (!id) return false;
    const spare = new Folder(join(poolDir, id));
    try {
      await monitor.allow(spare, spec.allow ?? []);
      if ((await spares.inspect(id)).state !== 'Running') throw new Error('it has ended');
      renameSync(spare.dir, folder.dir);
      return true;
    } catch {
      await spares.destroy(id);
      return false;
    }
  }

  function open(folder: Folder): Machine {
    const machine = new VmMachine(folder, monitor);
    return {
      inspect: () => machine.inspect(),
      boot: async (spec) => void ((await takeSpare(folder, spec)) || (await machine.boot(spec))),
      connect: () => machine.connect(),
      destroy: () => machine.destroy(),
    };
  }

  /** With the template of the usual size, so that no renter's time limit runs during its boot. */
  async function prepare(flavor: Flavor | undefined, waiter: Waiter): Promise<void> {
    await pool.open();
    const spec = { ...spareSpec(), flavor };
    const machine = new VmMachine(new Folder(join(poolDir, spec.id)), monitor);
    const abandon = () => void machine.destroy().catch(() => {});
    waiter.signal?.addEventListener('abort', abandon);
    try {
      await machine.findTemplate(spec, waiter);
    } finally {
      waiter.signal?.removeEventListener('abort', abandon);
      await machine.destroy();
      pool.tidy();
    }
  }

  const machines = folderDriver(dir, check, open);
  return {
    ...machines,
    sharesKernel: false,
    flavors: ['node', 'full'],
    leastMemory: (flavor) => LEAST_MEMORY[flavor ?? 'base'],
    prepare,
    keepWarm: (count) => pool.keep(count),
    close: () => pool.close(),
    list() {
      // Not sooner: whoever sweeps `dir` owns it, which one who only calls `check` does not.
      void pool.open();
      return machines.list();
    },
  };
}

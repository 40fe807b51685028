import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { bareVm } from './bare-vm.ts';
import { withHome } from './home.ts';
import { type Figure, medians } from './measure.ts';

const ROUNDS = 9;

export async function vms(dir: string): Promise<Figure[]> {
  const bare = await bareVm(dir);
  const ms = await withHome(dir, (cloning) =>
    withHome(dir, async (pooled) => {
      const rent = async ({ tender }: typeof cloning, flags = '') => (await tender(`run ${flags}-- true`)).ms;
      await rent(cloning, '--vm ');
      await pooled.tender('up --backend qemu --warm 1');
      await refilled(pooled.home);
      return medians(ROUNDS, {
        cloned: () => rent(cloning, '--vm '),
        clone: bare.clone,
        cold: bare.cold,
        // The refill is waited for, so that it weighs on no other figure.
        warm: () => rent(pooled).finally(() => refilled(pooled.home)),
        namespace: () => rent(cloning),
        login: bare.login,
      });
    }),
  );
  const what = `a cloned VM (${bare.accelerator})`;
  const sum = {
    value: ms.namespace + ms.login,
    of: `a namespace guest ${Math.round(ms.namespace)} + a login to a bare VM ${Math.round(ms.login)}`,
  };
  return [
    {
      what,
      value: ms.cloned,
      unit: 'ms',
      floor: { value: ms.clone, of: 'a bare clone and login' },
      target: 1.5 * ms.clone,
    },
    {
      what,
      value: ms.cloned,
      unit: 'ms',
      floor: { value: ms.cold, of: 'a bare cold boot and login' },
      target: ms.cold / 2,
    },
    { what: 'a VM from the warm pool', value: ms.warm, unit: 'ms', floor: sum, target: sum.value },
  ];
}

async function refilled(home: string): Promise<void> {
  const pool = join(home, 'qemu', '.warm');
  const isReady = (id: string) => existsSync(join(pool, id, 'warm'));
  while (!existsSync(pool) || !readdirSync(pool).some(isReady)) await pause(50);
}

import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { messageOf, TenderError } from '../../host/errors.ts';
import { shortSocketPath } from '../../host/socket-path.ts';
import type { Folder } from '../common/folder.ts';
import type { Finding } from '../driver.ts';
import { awaitFence, qemuFence } from '../fence/qemu.ts';
import type { Image } from '../images/ensure.ts';
import { kvmObstacle } from '../vm/kvm.ts';
import type { Launch, Monitor } from '../vm/monitor.ts';
import { spawnMonitor } from '../vm/process.ts';
import {
  type Accelerator,
  bareMachine,
  confinement,
  devices,
  kernelArguments,
  SOCKETS,
  TEMPLATE,
} from './arguments.ts';
import { pickAccelerator } from './probe.ts';
import { findQemu, QEMU_PACKAGES } from './program.ts';
import { Qmp } from './qmp.ts';
import { connectSerial } from './serial.ts';

export class QemuMonitor implements Monitor {
  #probe: Promise<Accelerator> | undefined;
  /** Known once `identify` has been called. */
  #accelerator: Accelerator | undefined;

  async check(): Promise<Finding[]> {
    const name = 'QEMU';
    if (process.platform !== 'linux' || process.arch !== 'x64') {
      const fix = 'Rent from a bidder on another host.';
      return [{ name, status: 'failed', detail: 'VMs need Linux on x86-64', fix }];
    }
    try {
      const { system, version } = await findQemu();
      return [
        { name, status: 'ok', detail: `${system}, version ${version.toFixed(1)}` },
        checkKvm(this.#accelerator),
        { name: 'guest network', status: 'ok', detail: "QEMU's own, behind a packet filter" },
      ];
    } catch (error) {
      const fix = error instanceof TenderError ? error.next : undefined;
      return [{ name, status: 'failed', detail: messageOf(error), fix, packages: QEMU_PACKAGES }];
    }
  }

  async identify({ kernel }: Image): Promise<string> {
    const qemu = await findQemu();
    const accelerator = (this.#accelerator = await (this.#probe ??= pickAccelerator(qemu, kernel)));
    return JSON.stringify([qemu.build, bareMachine(accelerator), kernelArguments(accelerator)]);
  }

  async boot(launch: Launch, image: Image, initrd: string): Promise<void> {
    const disk = [join(launch.template, TEMPLATE.disk), String(launch.hardware.diskBytes)];
    const { img } = await findQemu();
    await promisify(execFile)(img, ['create', '-q', '-f', 'qcow2', '-F', 'raw', '-b', image.disk, ...disk]);
    const append = kernelArguments(this.#accelerator ?? 'tcg');
    await this.#spawn(launch, [
      ...devices(launch, 'template'),
      '-kernel',
      image.kernel,
      '-initrd',
      initrd,
      '-append',
      append,
    ]);
  }

  async snapshot({ folder, template }: Launch): Promise<void> {
    const [server, address] = [createServer(), shortSocketPath(folder.path('state.sock'))];
    try {
      await once(server.listen(address.path), 'listening');
      const [state] = await Promise.all([
        once(server, 'connection').then(([socket]) => buffer(socket as Socket)),
        Qmp.session(folder.path(SOCKETS.qmp), async (qmp) => {
          await qmp.run('stop');
          await qmp.migrate('migrate', 'unix:state.sock');
        }),
      ]);
      writeFileSync(join(template, TEMPLATE.state), state);
    } finally {
      server.close();
      address.release();
    }
  }

  async clone(launch: Launch): Promise<void> {
    const args = [
      ...devices(launch, 'clone'),
      ...confinement(await findQemu(), launch.spec.id),
      '-incoming',
      'defer',
    ];
    await this.#spawn(launch, args, join(launch.template, TEMPLATE.state));
    await Qmp.session(launch.folder.path(SOCKETS.qmp), async (qmp) => {
      await qmp.migrate('migrate-incoming', 'fd:0');
      await qmp.run('cont');
    });
  }

  allow(folder: Folder, ranges: string[]): Promise<void> {
    return awaitFence(folder, ranges);
  }

  connect(folder: Folder): Promise<Socket> {
    return connectSerial(folder.path(SOCKETS.agent));
  }

  async #spawn(launch: Launch, args: string[], input?: string): Promise<void> {
    const { system } = await findQemu();
    const fence = qemuFence(launch.spec.allow ?? [], 5);
    const machine = [...bareMachine(this.#accelerator ?? 'tcg'), ...fence.args, ...args];
    await spawnMonitor(launch, {
      argv: ['env', `TMPDIR=${launch.folder.dir}`, system, ...machine],
      sockets: [SOCKETS.agent, SOCKETS.qmp, ...fence.sockets],
      input,
      beside: fence.filter,
    });
  }
}

function checkKvm(probed: Accelerator | undefined): Finding {
  const name = 'KVM';
  const broken = { detail: 'a kernel did not boot under KVM', fix: 'Look for the cause in `dmesg`.' };
  const obstacle = kvmObstacle() ?? (probed === 'tcg' && broken);
  if (obstacle)
    return {
      name,
      status: 'partial',
      detail: `${obstacle.detail}, so VMs are emulated and slow`,
      fix: obstacle.fix,
    };
  return {
    name,
    status: 'ok',
    detail: probed ? 'works' : 'available; it is tried before the first VM starts',
  };
}

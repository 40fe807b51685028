import { chmodSync, linkSync, readFileSync, truncateSync } from 'node:fs';
import type { Socket } from 'node:net';
import { release } from 'node:os';
import { join } from 'node:path';
import { SECOND } from '../../host/clock.ts';
import { hasReason, messageOf } from '../../host/errors.ts';
import type { Folder } from '../common/folder.ts';
import type { Finding } from '../driver.ts';
import type { Image } from '../images/ensure.ts';
import { listImages } from '../images/list.ts';
import { kvmObstacle } from '../vm/kvm.ts';
import type { Launch, Monitor } from '../vm/monitor.ts';
import { spawnMonitor } from '../vm/process.ts';
import { Api } from './api.ts';
import { behindFence, checkNetwork, refence } from './fence.ts';
import { API_SOCKET, copy, copyIn, inJail, makeJail } from './jail.ts';
import { probeBoot } from './probe.ts';
import { findPrograms, type Programs } from './programs.ts';
import {
  addDevices,
  addKernel,
  BOOT_ARGUMENTS,
  FILES,
  load,
  quieten,
  resume,
  save,
  start,
} from './requests.ts';
import { connectVsock } from './vsock.ts';

export class FirecrackerMonitor implements Monitor {
  readonly #obstacle: typeof kvmObstacle;
  readonly #probeDeadline: number;
  /** A failure is kept too, or each request to the bidder would wait for another. */
  #probe: { build: string; failure: Promise<string | undefined> } | undefined;

  constructor({ obstacle = kvmObstacle, probeDeadline = 20 * SECOND } = {}) {
    this.#obstacle = obstacle;
    this.#probeDeadline = probeDeadline;
  }

  async check(): Promise<Finding[]> {
    const name = 'Firecracker';
    try {
      const programs = await findPrograms();
      const detail = `${programs.firecracker}, version ${programs.version}, with its jailer`;
      const kernel = listImages().find(({ state }) => state === 'Ready')?.path;
      const rest = [this.#checkKvm(programs, kernel && join(kernel, 'kernel')), checkNetwork()];
      return [{ name, status: 'ok', detail }, ...(await Promise.all(rest))];
    } catch (error) {
      if (!hasReason(error, 'FirecrackerUnusable')) throw error;
      return [{ name, status: 'failed', detail: error.message, fix: error.next }];
    }
  }

  /** A snapshot can be loaded only on the CPU, host kernel and Firecracker that made it. */
  async identify({ kernel }: Image): Promise<string> {
    const programs = await findPrograms();
    const { status, detail } = await this.#checkKvm(programs, kernel);
    if (status === 'failed') throw new Error(detail);
    const cpu = new Set(readFileSync('/proc/cpuinfo', 'utf8').match(/^(model name|microcode|flags)\s*:.*/gm));
    return JSON.stringify([programs.build, BOOT_ARGUMENTS, release(), [...cpu]]);
  }

  async boot(launch: Launch, image: Image, initrd: string): Promise<void> {
    const { folder, hardware } = launch;
    chmodSync(folder.path(initrd), 0o644);
    const shared = { [FILES.kernel]: image.kernel, [FILES.initrd]: initrd };
    const api = await spawnJailed(launch, shared, image.disk);
    truncateSync(inJail(folder, FILES.disk), hardware.diskBytes);
    await addKernel(api, hardware, FILES.initrd);
    await addDevices(api);
    keepVsock(folder);
    await start(api);
  }

  async snapshot({ folder, template }: Launch): Promise<void> {
    await save(apiOf(folder));
    for (const name of [FILES.state, FILES.memory, FILES.disk]) {
      await copy(
        inJail(folder, name),
        join(template, name),
        name === FILES.memory ? 'skip zeros' : 'share blocks',
      );
      // Each clone's user reads them. The template's folder keeps others out.
      chmodSync(join(template, name), 0o644);
    }
  }

  async clone(launch: Launch): Promise<void> {
    const file = (name: string) => join(launch.template, name);
    const shared = { [FILES.memory]: file(FILES.memory), [FILES.state]: file(FILES.state) };
    const api = await spawnJailed(launch, shared, file(FILES.disk));
    await load(api);
    keepVsock(launch.folder);
    await resume(api);
  }

  allow(folder: Folder, ranges: string[]): Promise<void> {
    return refence(folder, ranges);
  }

  connect(folder: Folder): Promise<Socket> {
    return connectVsock(folder.path(FILES.vsock));
  }

  async #checkKvm(programs: Programs, kernel: string | undefined): Promise<Finding> {
    const name = 'KVM';
    const obstacle = this.#obstacle();
    if (obstacle) return { name, status: 'failed', ...obstacle };
    if (this.#probe?.build !== programs.build) {
      if (!kernel) return { name, status: 'ok', detail: 'available; it is tried once there is an image' };
      const failure = probeBoot(programs, kernel, this.#probeDeadline).catch(messageOf);
      this.#probe = { build: programs.build, failure };
    }
    const failure = await this.#probe.failure;
    if (!failure) return { name, status: 'ok', detail: 'works' };
    const fix = 'Look for the cause in `dmesg`, and then restart Tender. Or use the qemu backend.';
    return { name, status: 'failed', detail: `a kernel did not boot under Firecracker: ${failure}`, fix };
  }
}

/** Starts a Firecracker, once its network is fenced, and meanwhile gives it a copy of `disk`. */
async function spawnJailed(launch: Launch, shared: Record<string, string>, disk: string): Promise<Api> {
  const { folder, spec } = launch;
  await spawnMonitor(launch, {
    argv: makeJail(folder, await findPrograms(), spec.id, shared),
    within: (cgroupEntries) => behindFence(folder, spec, cgroupEntries),
  });
  await copyIn(folder, spec.id, disk, FILES.disk);
  const api = apiOf(folder);
  await quieten(api);
  return api;
}

function apiOf(folder: Folder): Api {
  return new Api(inJail(folder, API_SOCKET), () => folder.isRunning());
}

/**
 * Gives the socket a name outside the jail, before the guest runs. A guest that took over Firecracker could swap the
 * one inside for a link, and have us connect its renter to any socket on the host.
 */
function keepVsock(folder: Folder): void {
  linkSync(inJail(folder, FILES.vsock), folder.path(FILES.vsock));
}

import { readFileSync, statSync } from 'node:fs';
import type { Duplex } from 'node:stream';
import { backoff, delay, SECOND, systemClock } from '../../host/clock.ts';
import { messageOf } from '../../host/errors.ts';
import { sha256 } from '../../host/hash.ts';
import type { Waiter } from '../../host/install/shared-job.ts';
import { MiB } from '../../kinds/quantity.ts';
import type { Machine } from '../common/folder-driver.ts';
import type { Folder } from '../common/folder.ts';
import type { MachineSpec, MachineState } from '../driver.ts';
import { ensureImage, type Image } from '../images/ensure.ts';
import { rehearse, wake } from './agent-calls.ts';
import { bootFiles } from './boot-files.ts';
import type { Hardware, Launch, Monitor } from './monitor.ts';
import { lastComplaint, whyEnded } from './process.ts';
import { ensureTemplate, noteFailure, noteSuccess } from './templates.ts';

/**
 * A guest gives no sign of being idle. Whatever a template has left to do, each of its clones does again, and a vsock
 * packet that is on its way can stall them all: https://github.com/firecracker-microvm/firecracker/issues/5969
 */
const SETTLING_TIME = SECOND;

let boot: { files: Buffer; hash: string } | undefined;

/** One VM: always a clone, of a template that it first boots and snapshots if there is none of its size. */
export class VmMachine implements Machine {
  readonly #folder: Folder;
  readonly #monitor: Monitor;

  constructor(folder: Folder, monitor: Monitor) {
    this.#folder = folder;
    this.#monitor = monitor;
  }

  inspect(): MachineState {
    return this.#folder.inspect(() => ({ state: 'Ended', reason: whyEnded(this.#folder) }));
  }

  async boot(spec: MachineSpec): Promise<void> {
    const folder = this.#folder;
    const { hardware, template } = await this.findTemplate(spec);
    try {
      await this.#run(async () => {
        await this.#monitor.clone({ folder, spec, hardware, template });
        await Promise.all([
          this.connect().then((wire) => wake(wire, spec.hostname)),
          this.#monitor.allow(folder, spec.allow ?? []),
        ]);
      });
    } catch (error) {
      await noteFailure(template);
      throw error;
    }
    noteSuccess(template);
    folder.write('booted');
  }

  /** Builds the image and makes the template, if need be. A failure leaves things for `destroy`. */
  async findTemplate(spec: MachineSpec, waiter: Waiter = {}): Promise<Pick<Launch, 'hardware' | 'template'>> {
    const image = await ensureImage(spec.flavor ?? 'base', waiter);
    const hardware = hardwareFor(spec, statSync(image.disk).size);
    const { files, hash } = (boot ??= hashed(bootFiles()));
    const recipe = { hardware, hash, monitor: await this.#monitor.identify(image) };
    const template = await ensureTemplate(image.digest, recipe, (draft) => {
      waiter.signal?.throwIfAborted();
      waiter.onProgress?.(`Booting the ${image.name} image once, to clone VMs from`);
      return this.#makeTemplate({ folder: this.#folder, spec, hardware, template: draft }, image, files);
    });
    return { hardware, template };
  }

  connect(): Promise<Duplex> {
    return this.#monitor.connect(this.#folder);
  }

  destroy(): Promise<void> {
    return this.#folder.destroy();
  }

  /** It runs in this machine's folder, so that it is found and ended if we die meanwhile. */
  async #makeTemplate(launch: Launch, image: Image, files: Buffer): Promise<void> {
    await this.#run(async () => {
      this.#folder.write('initrd', Buffer.concat([readFileSync(image.initrd), files]));
      await this.#monitor.boot(launch, image, 'initrd');
      // V8 learns of the shapes of objects only on a second run.
      for (let round = 0; round < 2; round++) {
        await wake(await this.connect(), 'template');
        await rehearse(await this.connect());
      }
      await delay(systemClock, SETTLING_TIME);
      await this.#monitor.snapshot(launch);
    });
    await this.destroy();
  }

  /** Starts a monitor in a new folder. A failure is explained in the monitor's words, if it has died. */
  async #run(start: () => Promise<void>): Promise<void> {
    const folder = this.#folder;
    folder.make();
    try {
      await start();
    } catch (cause) {
      // Its sockets close a moment before its console is written.
      for (let look = 0; look < 8 && folder.isRunning(); look++)
        await delay(systemClock, backoff(look, 2, 100));
      const complaint = lastComplaint(folder);
      throw complaint ? new Error(`${complaint} (${messageOf(cause)})`, { cause }) : cause;
    }
  }
}

/** What was rented is what the renter can use: the kernel's memory, the image and the filesystem's tables are extra. */
function hardwareFor({ cpus, memBytes, diskBytes }: MachineSpec, imageBytes: number): Hardware {
  const inWholeUnits = (bytes: number) => Math.ceil(bytes / (2 * MiB)) * 2 * MiB;
  return {
    cpus: Math.ceil(cpus),
    memBytes: inWholeUnits(memBytes * 1.025 + 48 * MiB),
    diskBytes: inWholeUnits(diskBytes * 1.025 + imageBytes),
  };
}

function hashed(files: Buffer) {
  return { files, hash: sha256(files).toString('hex') };
}

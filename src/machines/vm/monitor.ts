import type { Duplex } from 'node:stream';
import type { Folder } from '../common/folder.ts';
import type { Finding, MachineSpec } from '../driver.ts';
import type { Image } from '../images/ensure.ts';

/** What the guest's kernel is given, which is a little more than was rented. */
export interface Hardware {
  cpus: number;
  memBytes: number;
  diskBytes: number;
}

/** A VM to start, in a folder that exists and is empty. */
export interface Launch {
  folder: Folder;
  spec: MachineSpec;
  hardware: Hardware;
  /** The folder of the template, to be made or to be cloned. */
  template: string;
}

/** What tells QEMU and Firecracker apart. */
export interface Monitor {
  check(): Promise<Finding[]>;
  /** All that a template depends on, beside its image and size. */
  identify(image: Image): Promise<string>;
  /** Boots the image on a disk that it makes in `template`. `initrd` is in the machine's folder. */
  boot(launch: Launch, image: Image, initrd: string): Promise<void>;
  /** Stops the VM that `boot` started, for good, and leaves in `template` all that `clone` needs. */
  snapshot(launch: Launch): Promise<void>;
  /** Resumes a copy of the template, behind its fence. The template's files are never written. */
  clone(launch: Launch): Promise<void>;
  /** Replaces the ranges that a running VM may reach. */
  allow(folder: Folder, ranges: string[]): Promise<void>;
  /** A new stream to the agent. Waits for a guest that is still booting. */
  connect(folder: Folder): Promise<Duplex>;
}

/** `quiet` still lets the kernel say why it stops. A panic resets the machine, which ends its monitor. */
export const KERNEL_ARGUMENTS =
  'console=ttyS0 quiet loglevel=1 pci=off panic=-1 net.ifnames=0 cryptomgr.notests swiotlb=noforce';

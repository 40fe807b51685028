// What Firecracker is told. Paths are those of the jail, so they are the same for a template and each of its clones.
import { MiB } from '../../kinds/quantity.ts';
import { type Hardware, KERNEL_ARGUMENTS } from '../vm/monitor.ts';
import type { Api } from './api.ts';
import { TAP } from './fence.ts';

/** The first three are a template's files too. */
export const FILES = {
  memory: 'memory',
  state: 'state',
  disk: 'disk',
  kernel: 'kernel',
  initrd: 'initrd',
  vsock: 'vsock.sock',
};

/** Firecracker exits when the guest resets through the keyboard controller, of which it has little else. */
export const BOOT_ARGUMENTS = `${KERNEL_ARGUMENTS} reboot=k i8042.noaux i8042.nomux i8042.dumbkbd`;

/** The first that is not reserved. Guests share no vsock, so all can have it. */
const GUEST_CID = 3;

/** Its log goes to the console, whose last lines have to tell why a guest stopped. */
export function quieten(api: Api): Promise<void> {
  return api.put('/logger', { level: 'Warning' });
}

export async function addKernel(api: Api, size: Omit<Hardware, 'diskBytes'>, initrd?: string): Promise<void> {
  await api.put('/machine-config', { vcpu_count: size.cpus, mem_size_mib: size.memBytes / MiB });
  await api.put('/boot-source', {
    kernel_image_path: `/${FILES.kernel}`,
    initrd_path: initrd && `/${initrd}`,
    boot_args: BOOT_ARGUMENTS,
  });
}

/** The initrd mounts the disk, so it is not the root device. */
export async function addDevices(api: Api): Promise<void> {
  await api.put('/drives/disk', {
    drive_id: 'disk',
    path_on_host: `/${FILES.disk}`,
    is_root_device: false,
    is_read_only: false,
  });
  await api.put('/network-interfaces/net', { iface_id: 'net', host_dev_name: TAP });
  await api.put('/vsock', { guest_cid: GUEST_CID, uds_path: `/${FILES.vsock}` });
  await api.put('/entropy', {});
}

export function start(api: Api): Promise<void> {
  return api.put('/actions', { action_type: 'InstanceStart' });
}

export async function save(api: Api): Promise<void> {
  await api.patch('/vm', { state: 'Paused' });
  await api.put('/snapshot/create', {
    snapshot_type: 'Full',
    snapshot_path: `/${FILES.state}`,
    mem_file_path: `/${FILES.memory}`,
  });
}

/** Leaves the VM paused. */
export function load(api: Api): Promise<void> {
  return api.put('/snapshot/load', {
    snapshot_path: `/${FILES.state}`,
    mem_backend: { backend_type: 'File', backend_path: `/${FILES.memory}` },
  });
}

export function resume(api: Api): Promise<void> {
  return api.patch('/vm', { state: 'Resumed' });
}

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { MiB } from '../../kinds/quantity.ts';
import { spareUid } from '../common/draw.ts';
import { SERIAL_PORT } from '../vm-protocol.ts';
import { KERNEL_ARGUMENTS, type Launch } from '../vm/monitor.ts';
import type { Qemu } from './program.ts';

export type Accelerator = 'kvm' | 'tcg';

/** Handed to QEMU as descriptors 3 and 4. */
export const SOCKETS = { agent: 'agent.sock', qmp: 'qmp.sock' };

export const TEMPLATE = { memory: 'memory', disk: 'disk.qcow2', state: 'state' };

/** Westmere has what x86-64-v2 programs need, and none of the wide registers that are slow to emulate. */
const CPUS = {
  kvm: ['-accel', 'kvm', '-cpu', 'host'],
  tcg: ['-accel', 'tcg,tb-size=128', '-cpu', 'Westmere,check=off'],
};

/** A machine with no devices. */
export function bareMachine(accelerator: Accelerator): string[] {
  const nothingElse = ['-nodefaults', '-no-user-config', '-display', 'none', '-no-reboot'];
  return ['-machine', 'microvm,rtc=on', ...CPUS[accelerator], ...nothingElse];
}

export function kernelArguments(accelerator: Accelerator): string {
  if (accelerator === 'kvm') return `${KERNEL_ARGUMENTS} reboot=t`;
  // The emulated counter is the host's, and one boot in ten hangs while it measures that against the timer.
  const bogomips = Number(/^bogomips\s*: (.*)/m.exec(readFileSync('/proc/cpuinfo', 'utf8'))?.[1]);
  const clock = `tsc_early_khz=${Math.round(bogomips / 2) * 1000} tsc=reliable no_timer_check`;
  // Code is translated anew for each address that it is loaded at, so with random addresses every exec is a first run.
  return `${KERNEL_ARGUMENTS} reboot=t ${clock} mitigations=off init_on_alloc=0 norandmaps`;
}

/** A clone maps the template's memory privately, and writes to a nameless overlay in TMPDIR. */
export function devices({ hardware, template }: Launch, role: 'template' | 'clone'): string[] {
  const file = (name: string) => join(template, name).replaceAll(',', ',,');
  const size = `${hardware.memBytes / MiB}M`;
  const memory = `size=${size},mem-path=${file(TEMPLATE.memory)},share=${role === 'template' ? 'on' : 'off'}`;
  // A full host disk is an error in the guest, rather than a pause that nobody ends.
  const disk = `file=${file(TEMPLATE.disk)},format=qcow2,cache=unsafe,werror=report,snapshot=${role === 'clone' ? 'on' : 'off'}`;
  return [
    ['-smp', String(hardware.cpus), '-m', size],
    ['-object', `memory-backend-file,id=memory,${memory}`, '-machine', 'memory-backend=memory'],
    ['-drive', `if=none,id=disk,${disk}`, '-device', 'virtio-blk-device,drive=disk'],
    ['-device', 'virtio-net-device,netdev=net', '-device', 'virtio-rng-device'],
    ['-chardev', 'socket,id=agent,fd=3,server=on,wait=off', '-device', 'virtio-serial-device,max_ports=2'],
    ['-device', `virtserialport,chardev=agent,name=${SERIAL_PORT}`],
    ['-chardev', 'socket,id=qmp,fd=4,server=on,wait=off', '-mon', 'qmp,mode=control'],
    ['-serial', 'file:/dev/stdout'],
  ].flat();
}

/** For a renter's QEMU. It may start no program, and under root it becomes a spare user once its files are open. */
export function confinement({ version }: Qemu, id: string): string[] {
  const sandbox = 'on,obsolete=deny,spawn=deny,resourcecontrol=deny';
  if (process.geteuid?.() !== 0) return ['-sandbox', `${sandbox},elevateprivileges=deny`];
  const user = `${spareUid(id)}:${spareUid(id)}`;
  return ['-sandbox', sandbox, ...(version < 9.1 ? ['-runas', user] : ['-run-with', `user=${user}`])];
}

import { kvmObstacle } from '../vm/kvm.ts';
import { type Accelerator, bareMachine, kernelArguments } from './arguments.ts';
import { outputOf, type Qemu } from './program.ts';

/** Where KVM is broken, QEMU may give no error and never finish booting. So only a boot shows that it works. */
export async function pickAccelerator(qemu: Qemu, kernel: string): Promise<Accelerator> {
  return !kvmObstacle() && (await boots(qemu, 'kvm', kernel)) ? 'kvm' : 'tcg';
}

/** Whether the kernel gets as far as looking for its root in time. */
export async function boots(
  qemu: Qemu,
  accelerator: Accelerator,
  kernel: string,
  deadline?: number,
): Promise<boolean> {
  const guest = ['-serial', 'stdio', '-kernel', kernel, '-append', kernelArguments(accelerator)];
  const said = await outputOf(qemu.system, [...bareMachine(accelerator), ...guest], deadline);
  return said.includes('Unable to mount root fs');
}

import { accessSync, constants, readFileSync } from 'node:fs';

/** What keeps this process from KVM, as far as can be told without a boot. */
export function kvmObstacle(): { detail: string; fix: string } | undefined {
  if (!/^flags\s*:.*\b(vmx|svm)\b/m.test(readFileSync('/proc/cpuinfo', 'utf8'))) {
    return {
      detail: 'this CPU shows no support for virtualisation',
      fix: 'Turn on VT-x or AMD-V in the firmware or, in a VM, nested virtualisation.',
    };
  }
  try {
    accessSync('/dev/kvm', constants.R_OK | constants.W_OK);
    return undefined;
  } catch {
    return { detail: 'cannot open /dev/kvm', fix: 'Run: sudo usermod -aG kvm $USER, and log in again.' };
  }
}

import type { Bid } from '../kinds/bid.ts';
import type { MachineStatus } from '../kinds/machine.ts';
import type { EventPayload } from '../market/events.ts';
import { NSID } from '../market/nsid.ts';

const LOSSES = {
  GuestPoweroff: 'guest_poweroff',
  VMMExited: 'vmm_exited',
  OOMKilled: 'oom',
  HostRebooted: 'host_reboot',
};

export function terminationByLoss(lostReason: MachineStatus['lostReason'], observedAt: string): EventPayload {
  return { $type: NSID.terminated, reason: LOSSES[lostReason ?? 'VMMExited'], observedAt };
}

export function terminationByRelease({
  reason,
  requestedAt,
  request,
}: NonNullable<Bid['spec']['release']>): EventPayload {
  return { $type: NSID.terminated, reason, observedAt: requestedAt, request };
}

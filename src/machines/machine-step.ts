import { hasEnded, type Machine } from '../kinds/machine.ts';
import type { LostReason, MachineState, SandboxResult } from './driver.ts';

export type MachineStep =
  | { do: 'nothing' | 'boot' | 'attend' | 'clear' }
  | { do: 'collect'; result: SandboxResult }
  | { do: 'bury'; reason: LostReason };

/** What to do about a machine that is still wanted, given what the driver sees. */
export function nextMachineStep({ status }: Machine, seen: MachineState): MachineStep {
  if (hasEnded(status)) return { do: 'nothing' };
  if (status.result) return { do: seen.state === 'Absent' ? 'nothing' : 'clear' };
  if (status.lostReason) return { do: 'bury', reason: status.lostReason };
  if (seen.state === 'Finished') return { do: 'collect', result: seen.result };
  if (seen.state === 'Ended') return { do: 'bury', reason: seen.reason };
  if (seen.state === 'Running') return { do: 'attend' };
  // One that ran and has vanished is lost. Booting another would pass it off as the same machine.
  return status.phase === 'Running' ? { do: 'bury', reason: 'VMMExited' } : { do: 'boot' };
}

import type { ComputeVM } from '../kinds/compute-vm.ts';
import { isOwnedBy } from '../kinds/kind.ts';
import { hasEnded, type Machine } from '../kinds/machine.ts';

export type VmStep =
  | { do: 'nothing' | 'release' | 'finish' | 'bind' | 'mourn' }
  | { do: 'tearDown' | 'mirror'; backend: Machine }
  | { do: 'fail'; reason: 'UnsupportedBackend' | 'NameTaken'; message: string };

/**
 * `found` is whatever has the backend's name, and `supported` whether this host runs its kind.
 * `isSpent`: its termination is in the outbox, which is written before the status that says so.
 */
export function nextVmStep(
  vm: ComputeVM,
  found: Machine | undefined,
  supported: boolean,
  isSpent = false,
): VmStep {
  const { metadata, spec, status } = vm;
  const backend = found && isOwnedBy(found, vm) ? found : undefined;
  if (metadata.deletionTimestamp) return backend ? { do: 'tearDown', backend } : { do: 'finish' };
  if (spec.release) return { do: 'release' };
  if (hasEnded(status)) return { do: 'nothing' };
  if (backend) return { do: 'mirror', backend };

  // A backend that was removed from outside is not made again: that would be another machine.
  const wasBound = status.conditions?.some((each) => each.type === 'BackendBound' && each.status === 'True');
  if (wasBound) return { do: 'mourn' };
  const { kind, name } = spec.backendRef;
  if (!supported) return { do: 'fail', reason: 'UnsupportedBackend', message: `this host runs no ${kind}` };
  if (found)
    return { do: 'fail', reason: 'NameTaken', message: `the ${kind} "${name}" belongs to something else` };
  return { do: isSpent ? 'mourn' : 'bind' };
}

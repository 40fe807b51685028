import type { ComputeContract } from '../kinds/compute-contract.ts';
import { bytesOf, formatSize } from '../kinds/quantity.ts';
import type { Vm } from '../market/shapes.ts';
import { composeUserData } from './user-data.ts';

export function sizeOnWire({ spec }: ComputeContract): Pick<Vm, 'cpus' | 'mem' | 'disk'> {
  return { cpus: spec.cpus, mem: formatSize(bytesOf(spec.mem)), disk: formatSize(bytesOf(spec.disk)) };
}

/** The public `compute.vm` record for a contract. `sshKey` is the public key that the requester logs in with. */
export function vmRecord(contract: ComputeContract, sshKey: string): Vm {
  const { metadata, spec, status } = contract;
  return {
    role: spec.vmName ?? metadata.name,
    kind: 'vm',
    ...sizeOnWire(contract),
    user_data: composeUserData(spec.userData, [...(spec.sshAuthorizedKeys ?? []), sshKey]),
    expiresAt: status.expiresAt,
  };
}

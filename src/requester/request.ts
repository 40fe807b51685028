import type { ComputeContract } from '../kinds/compute-contract.ts';
import { bytesOf, formatSize } from '../kinds/quantity.ts';
import type { Vm } from '../market/shapes.ts';
import { composeUserData } from './user-data.ts';

/** What a bidder must be able to supply. */
export function demandOf({ spec }: ComputeContract): Omit<Vm, 'role'> {
  return {
    kind: spec.computeKind,
    cpus: spec.cpus,
    mem: formatSize(bytesOf(spec.mem)),
    disk: formatSize(bytesOf(spec.disk)),
    ...(spec.nodeJoin && { flavor: 'node' }),
  };
}

/** The public `compute.vm` record for a contract. `sshKey` is the public key that the requester logs in with. */
export function vmRecord(contract: ComputeContract, sshKey: string): Vm {
  const { metadata, spec, status } = contract;
  return {
    role: spec.vmName ?? metadata.name,
    ...demandOf(contract),
    user_data: spec.computeKind === 'deno' ? spec.userData : composeUserData(spec.userData, [...(spec.sshAuthorizedKeys ?? []), sshKey]),
    expiresAt: status.expiresAt,
  };
}

import type { ComputeContract } from '../kinds/compute-contract.ts';
import { bytesOf, formatSize } from '../kinds/quantity.ts';
import type { Vm } from '../market/shapes.ts';
import { fetchCommand, roleOf } from './guest-secrets.ts';
import { composeUserData } from './user-data.ts';

/** What a bidder must be able to supply. */
export function demandOf({ spec }: ComputeContract): Omit<Vm, 'role'> {
  return {
    kind: spec.computeKind,
    cpus: spec.cpus,
    mem: formatSize(bytesOf(spec.mem)),
    disk: formatSize(bytesOf(spec.disk)),
    isolation: spec.isolation,
    flavor: spec.nodeJoin ? 'node' : spec.flavor,
    net: spec.net,
    timeoutSeconds: spec.timeoutSeconds,
  };
}

/** The public `compute.vm` record for a contract. The requester logs in with `sshKey`, and is reached at `url`. */
export function vmRecord(contract: ComputeContract, sshKey: string, url: string): Vm {
  const { spec, status } = contract;
  const keys = [...(spec.sshAuthorizedKeys ?? []), sshKey];
  const first = spec.secretsRef && fetchCommand(contract, url);
  return {
    role: roleOf(contract),
    ...demandOf(contract),
    user_data: spec.computeKind === 'deno' ? spec.userData : composeUserData(spec.userData, keys, first),
    expiresAt: status.expiresAt,
  };
}

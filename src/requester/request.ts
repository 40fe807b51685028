import type { ComputeContract } from '../kinds/compute-contract.ts';
import { bytesOf, formatSize } from '../kinds/quantity.ts';
import type { Vm } from '../market/shapes.ts';
import { UNLESS_TENDER } from '../market/workload-identity.ts';
import type { RequesterOptions } from './context.ts';
import { foreignFetch, foreignReport } from './foreign-guest.ts';
import { fetchCommand, roleOf, secretsSource } from './guest-secrets.ts';
import { type Commands, composeUserData } from './user-data.ts';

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

type Asker = Pick<RequesterOptions, 'url' | 'iroh'>;

/** The public `compute.vm` record for a contract. The requester logs in with `sshKey`. */
export function vmRecord(contract: ComputeContract, sshKey: string, asker: Asker, lease?: Vm['lease']): Vm {
  const { spec, status } = contract;
  const keys = [...(spec.sshAuthorizedKeys ?? []), sshKey];
  return {
    role: roleOf(contract),
    ...demandOf(contract),
    user_data:
      spec.computeKind === 'deno'
        ? spec.userData
        : composeUserData(spec.userData, keys, commandsFor(contract, keys, asker)),
    expiresAt: status.expiresAt,
    lease,
  };
}

/** Only a requester with iroh asks the bidders of other implementations, so only it has commands for their guests. */
function commandsFor(contract: ComputeContract, keys: string[], { url, iroh }: Asker): Commands {
  const source = contract.spec.secretsRef && secretsSource(contract, url);
  if (!iroh) return { boot: source && fetchCommand(source) };
  return {
    boot: source && `! ${UNLESS_TENDER}${fetchCommand(source)}`,
    first: source && foreignFetch(...source),
    last: foreignReport(keys),
  };
}

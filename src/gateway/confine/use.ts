// What a member's objects count for against the quotas.
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { isFinished, wantsRelease } from '../../kinds/contract-phase.ts';
import type { AnyInfra, Entry } from '../../kinds/infra.ts';
import { NO_USE, type Quotas, total, type Use, useOfMachine } from '../../kinds/quotas.ts';
import type { Store } from '../../store/store.ts';
import { isCluster, isContract, WRITABLE, type Writable } from '../writable.ts';

/** The `objects` quota bounds this read. */
export async function objectsIn(store: Store, namespace: string): Promise<Writable[]> {
  const lists = await Promise.all(WRITABLE.map((kind) => store.list(kind, { namespace })));
  return lists.flatMap(({ items }) => items);
}

/**
 * Machines count from when they are asked for until they are asked back, so that a release makes room for the
 * next request at once. That request then waits in the Requester until the machine has really gone.
 */
export function useOf(object: Writable, quotas: Quotas): Use {
  if (isCluster(object)) return { ...NO_USE, clusters: 1, objects: 1 };
  if (isContract(object)) {
    // Its Infra answers for a child.
    if (object.metadata.ownerReferences || isFinished(object)) return NO_USE;
    return { ...(wantsRelease(object) ? NO_USE : useOfMachine(object.spec)), objects: 1 };
  }
  const { contracts, record } = object.spec;
  // Its record may add entries with no write through the gateway, so their room is kept from the start.
  const entries = Math.max(contracts.length, record && record.sync !== 'Publish' ? quotas.machines : 0);
  const machines = contracts.filter((entry) => isWanted(object, entry)).map(useOfMachine);
  return { ...total(machines), objects: 1 + entries };
}

/** The finished contracts that only their age would remove, the oldest first. */
export function spentAmong(objects: Writable[]): ComputeContract[] {
  const endOf = ({ status }: ComputeContract) => Date.parse(status.finishedAt ?? '');
  return objects
    .filter(isContract)
    .filter((each) => isFinished(each) && !each.metadata.ownerReferences && !each.metadata.deletionTimestamp)
    .toSorted((a, b) => endOf(a) - endOf(b));
}

function isWanted({ metadata, status }: AnyInfra, { name, state }: Entry): boolean {
  if (state !== 'Requested' || metadata.deletionTimestamp || 'endedAt' in status) return false;
  const { phase, restart } = status.contracts?.find((each) => each.name === name) ?? {};
  return (
    restart?.pending !== undefined || (phase !== 'Released' && phase !== 'Failed' && phase !== 'Abandoned')
  );
}

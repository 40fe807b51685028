import type { Leases } from '../../control/leases.ts';
import type { Runtime } from '../../control/runtime.ts';
import { Lease } from '../../kinds/built-in.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { isFinished } from '../../kinds/contract-phase.ts';
import { GROUP, REPLICA_LABEL } from '../../kinds/names.ts';
import { unlessGone } from '../../store/store.ts';

const WRITE = { manager: `${GROUP}/placement` };

/** The lease by which a replica says that it is there. */
export const presenceOf = (replica: string) => `tender-replica-${replica}`;

/**
 * Forgets each replica that has stopped renewing. The rentals that depended on its clients' connections become
 * those of `heir`, which has no such client, and so releases them.
 */
export async function reap({ store, log }: Runtime, leases: Leases, heir: string): Promise<void> {
  for (const { lease, replica, lapsed } of leases.list()) {
    if (!replica || !lapsed || lease.metadata.name !== presenceOf(replica)) continue;
    const { items } = await store.list(ComputeContract, { labels: `${REPLICA_LABEL}=${replica}` });
    for (const { metadata } of items.filter((each) => !isFinished(each))) {
      const patch = { metadata: { uid: metadata.uid, labels: { [REPLICA_LABEL]: heir } } };
      await store.patch(ComputeContract, metadata, patch, WRITE).catch(unlessGone);
    }
    const { resourceVersion } = lease.metadata;
    await store.delete(Lease, lease.metadata, { resourceVersion }).catch(unlessGone);
    log.warn({ replica }, 'replica has gone');
  }
}

import { Bid } from '../../kinds/bid.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import { hasFailed, isFinished } from '../../kinds/contract-phase.ts';
import type { Resource } from '../../kinds/kind.ts';

export const RENTAL_OUTCOMES = ['held', 'released', 'lost', 'failed'] as const;

/** A step of a rental or a sale that is counted. */
export type Move =
  | { rental: (typeof RENTAL_OUTCOMES)[number]; ms?: number }
  | { bid: Bid['status']['phase'] };

/** What a controller's write to a status amounts to, if anything. */
export function moveOf(now: Resource, before: Resource): Move | undefined {
  if (now.kind !== Bid.kind && now.kind !== ComputeContract.kind) return undefined;
  if ((now as Bid).status.phase === (before as Bid).status.phase) return undefined;
  if (now.kind === Bid.kind) return { bid: (now as Bid).status.phase };

  const contract = now as ComputeContract;
  const { phase, contract: progress } = contract.status;
  if (phase === 'Held') {
    const held = Date.parse(progress?.timestamps.network ?? '');
    // Kubernetes rounds the time of creation down to the second. A request that was made anew has the later time.
    const created = Date.parse(now.metadata.creationTimestamp);
    const requested = Date.parse(progress?.timestamps.requested ?? '');
    return { rental: 'held', ms: Math.max(0, held - (requested - created < 1000 ? requested : created)) };
  }
  if (!isFinished(contract)) return undefined;
  return { rental: phase === 'Failed' ? 'failed' : hasFailed(contract) ? 'lost' : 'released' };
}

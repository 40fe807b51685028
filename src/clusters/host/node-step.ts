import { MINUTE, SECOND } from '../../host/clock.ts';
import type { Node, NodeClaim } from '../../kinds/node.ts';
import { hasEnded } from '../claims/phase.ts';
import type { TenantNode } from '../kubernetes.ts';

/** How long a node may be not Ready, or a restarted daemon takes to look, before it is given up. */
const GRACE = MINUTE;
/** The same for a node whose link is down or keeps dropping, which may be our fault. */
const UNLINKED_GRACE = 10 * MINUTE;

/** What the node host sees of one node whose cluster is serving. */
export interface Seen {
  claim: NodeClaim | undefined;
  registered: TenantNode | undefined;
  joinTimeoutSeconds: number;
  /** When we began to watch the cluster. */
  watchedSince: number;
  /** Since when our vault has worked without a break. No node can join without it. */
  steadySince?: number;
  /** When the link to the node came up, if it is up. */
  linkedSince: number | undefined;
  now: number;
}

export type NodeStep =
  | { do: 'claim' | 'adopt' | 'confirm' }
  | { do: 'wait'; message?: string; after?: number }
  | { do: 'end'; reason: string; message: string };

export function nextNodeStep(node: Node, seen: Seen): NodeStep {
  const { claim, registered } = seen;
  const { claimed, receipt } = node.status;
  if (!claim) {
    if (receipt && registered) return { do: 'adopt' };
    return claimed ? { do: 'end', reason: 'ClaimGone', message: 'its claim was deleted' } : { do: 'claim' };
  }
  if (claim.metadata.deletionTimestamp)
    return { do: 'end', reason: 'ClaimGone', message: 'its claim was deleted' };
  const { phase, reason = phase, message = `its claim is ${phase}`, joinedAt } = claim.status;
  if (hasEnded(claim)) return { do: 'end', reason, message };
  if (registered && phase === 'Joining' && !joinedAt) return { do: 'confirm' };
  if (!receipt) return awaitJoin(node, seen, message);
  return registered
    ? watchHealth(registered, seen)
    : { do: 'end', reason: 'NodeDeleted', message: 'it was deleted from the cluster' };
}

function awaitJoin(
  { metadata }: Node,
  { claim, joinTimeoutSeconds, watchedSince, steadySince = 0, now }: Seen,
  message: string,
): NodeStep {
  const timeout = joinTimeoutSeconds * SECOND;
  const deadline = Math.max(
    Date.parse(claim?.status.preparingAt ?? metadata.creationTimestamp) + timeout,
    steadySince + timeout,
    watchedSince + Math.min(timeout, GRACE),
  );
  if (now < deadline) return { do: 'wait', message, after: deadline - now };
  return {
    do: 'end',
    reason: 'JoinTimeout',
    message: `it did not join within ${joinTimeoutSeconds} s (last: ${message})`,
  };
}

function watchHealth({ metadata, status }: TenantNode, { linkedSince, watchedSince, now }: Seen): NodeStep {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  if (ready?.status === 'True') return { do: 'wait' };
  const since = Date.parse(ready?.lastTransitionTime ?? metadata.creationTimestamp);
  const deadline = Math.min(
    Math.max(since, linkedSince ?? Infinity) + GRACE,
    Math.max(since, watchedSince) + UNLINKED_GRACE,
  );
  const message =
    linkedSince === undefined
      ? 'it is not Ready, and the link to it is down'
      : `it is not Ready${ready?.message ? `: ${ready.message}` : ''}`;
  return now < deadline
    ? { do: 'wait', message, after: deadline - now }
    : { do: 'end', reason: 'NotReady', message };
}

import { HOUR, MINUTE, SECOND } from '../../host/clock.ts';
import type { Node, NodeClaim } from '../../kinds/node.ts';
import { hasEnded } from '../claims/phase.ts';
import type { TenantNode } from '../kubernetes.ts';
import { LOOK_INTERVAL, type Outlook } from './lookout.ts';

/** How long a node may be not Ready, or a restarted daemon takes to look, before it is given up. */
const GRACE = MINUTE;
/** The same for a node whose link is down or keeps dropping, while ours works. It outlasts a heartbeat, which is the proof. */
const UNLINKED_GRACE = 10 * MINUTE;
/** The same when we cannot tell whose link is at fault, while a bidder of our own could take over. */
const DOUBTFUL_GRACE = HOUR;

/** What the node host sees of one node whose cluster is serving. */
export interface Seen {
  claim: NodeClaim | undefined;
  registered: TenantNode | undefined;
  joinTimeoutSeconds: number;
  /** Since when we have watched the cluster, with no restart or sleep. */
  watchedSince: number;
  /** Since when our vault has worked without a break. No node can join without it. */
  steadySince?: number;
  /** When the link to the node came up, if it is up. */
  linkedSince: number | undefined;
  /** What we know of our own link, if the node is not Ready. */
  outlook?: Outlook;
  /** When its contract ends. */
  expiresAt?: number;
  now: number;
}

export type NodeStep =
  | { do: 'claim' | 'adopt' | 'confirm' }
  | { do: 'wait'; reason?: string; message?: string; next?: string; after?: number }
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

function watchHealth({ metadata, status }: TenantNode, seen: Seen): NodeStep {
  const { linkedSince, watchedSince, steadySince = 0, outlook = {}, expiresAt = Infinity, now } = seen;
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  if (ready?.status === 'True') return { do: 'wait' };
  if (now >= expiresAt)
    return { do: 'end', reason: 'Expired', message: 'it is not Ready, and its contract has ended' };

  const since = Math.max(
    Date.parse(ready?.lastTransitionTime ?? metadata.creationTimestamp),
    watchedSince,
    steadySince,
  );
  const { onlineSince, offeredSince, doubt = 'that is being looked into' } = outlook;
  const deadline = Math.min(
    Math.max(since, linkedSince ?? Infinity) + GRACE,
    Math.max(since, onlineSince ?? Infinity) + UNLINKED_GRACE,
    Math.max(since, offeredSince ?? Infinity) + DOUBTFUL_GRACE,
  );
  const isInDoubt = linkedSince === undefined && onlineSince === undefined;
  const message =
    linkedSince === undefined
      ? `it is not Ready, and the link to it is down${isInDoubt ? `. The fault may be ours: ${doubt}` : ', while ours works'}`
      : `it is not Ready${ready?.message ? `: ${ready.message}` : ''}`;
  if (now >= deadline) return { do: 'end', reason: 'NotReady', message };
  const next = isInDoubt
    ? `Check this host's network, and: tender status. To replace the node now: tender delete nodeclaim ${metadata.name}`
    : undefined;
  const after = Math.min(deadline - now, expiresAt - now, LOOK_INTERVAL);
  return { do: 'wait', reason: 'NotReady', message, next, after };
}

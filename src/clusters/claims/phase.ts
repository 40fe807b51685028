import type { ComputeContract } from '../../kinds/compute-contract.ts';
import type { NodeClaim } from '../../kinds/node.ts';

type Status = NodeClaim['status'];
type Phase = Status['phase'];

export function hasEnded({ status }: NodeClaim): boolean {
  return status.phase === 'Failed' || status.phase === 'Released' || status.phase === 'Lost';
}

/** Only such a claim's machine is linked to its cluster, and may be a node of it. */
export function isAdmitted({ metadata, status }: NodeClaim): boolean {
  return !metadata.deletionTimestamp && (status.phase === 'Joining' || status.phase === 'Running');
}

/** What a claim's status becomes, given its contract. An ended claim never lives again. */
export function following(claim: NodeClaim, contract: ComputeContract): Status {
  if (hasEnded(claim)) return claim.status;
  const { winner, receipt } = contract.status.contract ?? {};
  const phase = phaseOf(claim, contract);
  const { reason, message, next } = explain(phase, contract);
  const preparingAt = contract.status.preparation?.lastSeenAt;
  return { ...claim.status, phase, reason, message, next, winner: winner?.did, receipt, preparingAt };
}

function phaseOf({ spec, status }: NodeClaim, { status: rental }: ComputeContract): Phase {
  // A failed rental can take long to give its machine back, and the replacement need not wait for that.
  if (rental.failure || rental.phase === 'Failed') return 'Failed';
  if (rental.phase === 'Abandoned') return 'Lost';
  if (rental.phase === 'Released')
    return rental.reason === 'Released' || !rental.contract?.termination ? 'Released' : 'Lost';
  if (rental.phase === 'Requesting') return rental.contract?.accept ? 'Provisioning' : 'Bidding';
  if (rental.phase !== 'Held') return status.phase;
  if (spec.adoptJoinedNode) return 'Running';
  if (!rental.secretsFetchedAt) return 'Provisioning';
  return status.joinedAt ? 'Running' : 'Joining';
}

function explain(phase: Phase, { status }: ComputeContract): Pick<Status, 'reason' | 'message' | 'next'> {
  if (status.phase === 'Held' && phase === 'Joining')
    return { reason: phase, message: 'waiting for the kubelet to register' };
  if (status.phase === 'Held' && phase === 'Running')
    return { reason: phase, message: 'the node has joined' };
  const { termination } = status.contract ?? {};
  if (phase !== 'Lost' || !termination) return status.failure ?? status;
  return {
    reason: status.reason,
    message: `${status.message} (${termination.reason}, at ${termination.observedAt})`,
  };
}

/** For a claim that ends with no contract to say why. */
export function ended(
  { status }: NodeClaim,
  phase: 'Failed' | 'Lost',
  reason: string,
  message: string,
): Status {
  return { ...status, phase, reason, message, next: undefined };
}

import type { ComputeContract } from './compute-contract.ts';

/** A finished contract has no machine, and never will. */
export function isFinished({ status }: ComputeContract): boolean {
  return status.phase === 'Released' || status.phase === 'Failed';
}

export function wantsRelease({ spec, metadata }: ComputeContract): boolean {
  return spec.release === true || metadata.deletionTimestamp !== undefined;
}

/** Whether it never gave a machine, or lost it. One that was given back, expired or shut itself down has not failed. */
export function hasFailed({ status }: ComputeContract): boolean {
  const ending = status.contract?.termination?.reason;
  const lost = ending !== undefined && !status.release && !['expired', 'guest_poweroff'].includes(ending);
  return status.phase === 'Failed' || lost;
}

import type { ComputeContract } from './compute-contract.ts';

/** A finished contract has no machine, and never will. */
export function isFinished({ status }: ComputeContract): boolean {
  return status.phase === 'Released' || status.phase === 'Failed';
}

export function wantsRelease({ spec, metadata }: ComputeContract): boolean {
  return spec.release === true || metadata.deletionTimestamp !== undefined;
}

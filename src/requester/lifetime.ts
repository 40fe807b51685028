import { type ComputeContract, USUAL_TTL_SECONDS } from '../kinds/compute-contract.ts';
import type { Answer } from './choose.ts';

/** How long the machine is asked for, in seconds. */
export function ttlOf({ spec, status }: ComputeContract): number {
  return status.ttlSeconds ?? spec.ttlSeconds;
}

/** After a round with no bid: the longest of the shorter lifetimes on offer that the contract settles for. */
export function shorterTtl({ spec }: ComputeContract, answers: readonly Answer[]): number | undefined {
  const { ttlSeconds, minTtlSeconds = ttlSeconds === USUAL_TTL_SECONDS ? 1 : ttlSeconds } = spec;
  const longest = Math.max(0, ...answers.map(({ longestSeconds = 0 }) => longestSeconds));
  return longest >= minTtlSeconds ? longest : undefined;
}

import { TenderError } from '../host/errors.ts';
import type { ComputeContract } from './compute-contract.ts';
import { NO_REQUESTER } from './names.ts';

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

/** Throws if the contract is for a sandbox, which nothing can connect to. */
export function expectMachine({ spec, metadata: { name } }: ComputeContract): void {
  if (spec.computeKind !== 'deno') return;
  throw new TenderError(
    'NotAMachine',
    `"${name}" is a sandbox, which runs one program and has no shell, files or ports to reach`,
    {
      next: `See its output with: tender why contract/${name}`,
    },
  );
}

/** Why the contract has no machine to use and will get none, if that is so. */
export function obstacleOf(contract: ComputeContract): TenderError | undefined {
  const { failure, reason, message = '', next } = contract.status;
  if (failure) return new TenderError(failure.reason, failure.message, failure);
  if (reason === NO_REQUESTER) return new TenderError(reason, message, { next });
  if (!isFinished(contract) && !wantsRelease(contract)) return undefined;
  const cause = isFinished(contract) ? message : 'it is being released';
  return new TenderError('Released', `the machine "${contract.metadata.name}" is gone: ${cause}`, {
    next: (isFinished(contract) && next) || 'Rent another with: tender run',
  });
}

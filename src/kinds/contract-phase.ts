import { TenderError } from '../host/errors.ts';
import type { ComputeContract } from './compute-contract.ts';
import type { Explanation } from './fields.ts';
import { FORMER_NAME_ANNOTATION, NO_REQUESTER } from './names.ts';

/** A finished contract has no machine, and never will. */
export function isFinished({ status }: ComputeContract): boolean {
  return status.phase === 'Released' || status.phase === 'Failed';
}

/** Nothing waits for its termination any more, though its machine may still run. */
export function isAbandoned({ status }: ComputeContract): boolean {
  return status.phase === 'Abandoned';
}

/** It keeps no owner waiting, and gives up its name when it is deleted. */
export function isOver(contract: ComputeContract): boolean {
  return isFinished(contract) || isAbandoned(contract);
}

/** The latest that its bidder may keep the machine: an extension whose answer was never read may have been granted. */
export function latestExpiry({ status: { expiresAt = '', extension } }: ComputeContract): string {
  const mayBeLater =
    extension && !extension.answeredAt && Date.parse(extension.until) > Date.parse(expiresAt);
  return mayBeLater ? extension.until : expiresAt;
}

/** Whether the daemon has work to do for it that the bidder, or the expiry, would not do without. */
export function needsDaemon(contract: ComputeContract, now: number): boolean {
  if (!isAbandoned(contract)) return !isFinished(contract);
  return !contract.status.release?.publishedAt && now < Date.parse(latestExpiry(contract));
}

export function formerNameOf({ metadata }: ComputeContract): string | undefined {
  return metadata.annotations?.[FORMER_NAME_ANNOTATION];
}

export function describeAbandoned(abandoned: ComputeContract, now: number): Explanation {
  const { contract, dark } = abandoned.status;
  const expiresAt = latestExpiry(abandoned);
  const bidder = `${contract?.winner?.did ?? 'the bidder'}${dark ? `, dark since ${dark.since},` : ''}`;
  const limit =
    now < Date.parse(expiresAt)
      ? `until ${expiresAt} at most, if the bidder is running by then`
      : `though its time is up, until the bidder is back`;
  return {
    reason: 'Abandoned',
    message: `${bidder} has not confirmed the release, so the machine may still run, ${limit}`,
    next: 'Nothing to do: the release is repeated until the bidder signs that the machine is gone.',
  };
}

export function wantsRelease({ spec, metadata }: ComputeContract): boolean {
  return spec.release === true || spec.abandon === true || metadata.deletionTimestamp !== undefined;
}

/** Nobody is to use its machine any more. */
export function isUnwanted(contract: ComputeContract): boolean {
  return isFinished(contract) || wantsRelease(contract);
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
  if (isAbandoned(contract)) return new TenderError('Abandoned', message, { next });
  if (!isUnwanted(contract)) return undefined;
  const cause = isFinished(contract) ? message : 'it is being released';
  return new TenderError('Released', `the machine "${contract.metadata.name}" is gone: ${cause}`, {
    next: (isFinished(contract) && next) || 'Rent another with: tender run',
  });
}

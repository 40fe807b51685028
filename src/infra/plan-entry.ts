import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished, isOver, wantsRelease } from '../kinds/contract-phase.ts';
import type { AnyInfra, Entry, EntryStatus, Restart } from '../kinds/infra.ts';
import { isOwnedBy } from '../kinds/kind.ts';
import { type ChildDraft, childOf, driftOf } from './child.ts';
import { ENTRY_LABEL, KIND_LABEL } from './names.ts';
import { restartAfter } from './restart.ts';

export type Action =
  | { type: 'create'; draft: ChildDraft }
  | { type: 'release'; child: ComputeContract; stamp?: string }
  | { type: 'delete'; child: ComputeContract }
  | { type: 'disown'; child: ComputeContract };

export interface EntryPlan {
  status: EntryStatus;
  action?: Action;
  /** When to look again, if no event will say so. */
  dueAt?: number;
}

const NAME_TAKEN = 'NameTaken';

/**
 * One entry's next step. `found` is the contract that has the entry's derived name, whoever owns it, and `records`
 * are those that were set aside from that name.
 */
export function planEntry(
  infra: AnyInfra,
  entry: Entry,
  found: ComputeContract | undefined,
  now: number,
  records: ComputeContract[] = [],
): EntryPlan {
  const { name, state } = entry;
  const stored = infra.status.contracts?.find((each) => each.name === name);
  // A refusal is no rental, so it leaves the entry as new.
  const previous = stored?.reason === NAME_TAKEN ? undefined : stored;
  const child = found && isOwnedBy(found, infra) ? found : undefined;
  if (child) {
    return state === 'Requested' ? keep(infra, entry, child, previous, now) : letGo(entry, child);
  }

  const { phase = 'Staged', restart, computeContract } = previous ?? {};
  if (state === 'Staged') return { status: { name, phase: 'Staged' } };
  // Its contract has been set aside, which is no word that the machine is gone.
  const mayRun = records.length > 0 ? !records.every(isFinished) : phase === 'Abandoned';
  if (mayRun && wasUnfinished(previous) && !restart?.pending) return { status: setAside(name) };
  if (state === 'Released') return { status: { name, phase: phase === 'Staged' ? 'Staged' : 'Released' } };
  // A contract that was seen and is gone was deleted, however early in its life.
  const isUnmade = phase === 'Staged' || (phase === 'Requesting' && !computeContract);
  if (!isUnmade && !restart?.pending) return { status: { name, phase: 'Released' } };
  if (found && isKeepsake(found))
    return { status: { name, phase: 'Requesting', restart }, action: deletion(found) };
  if (found) return { status: refusal(name, found) };
  return {
    status: { name, phase: 'Requesting', restart: settled(restart) },
    action: { type: 'create', draft: childOf(infra, entry, restart?.avoid) },
  };
}

/** Whether the entry had a contract that was not finished, when that was last seen. */
export function wasUnfinished(status: EntryStatus | undefined): boolean {
  const { phase, computeContract } = status ?? {};
  return (
    phase === 'Abandoned' || (computeContract !== undefined && phase !== 'Released' && phase !== 'Failed')
  );
}

/**
 * The next step for a child that no entry wants: release it, and delete it once it is over.
 * With `keepOutput`, a sandbox that has a result is left behind instead.
 */
export function planRemoval(child: ComputeContract, keepOutput = false): EntryPlan {
  const { labels, name } = child.metadata;
  const status = observe(labels?.[ENTRY_LABEL] ?? name, child);
  if (isOver(child))
    return {
      status,
      action:
        keepOutput && status.sandbox && isFinished(child) && !child.metadata.deletionTimestamp
          ? { type: 'disown', child }
          : deletion(child),
    };
  return { status, action: child.spec.release ? undefined : { type: 'release', child } };
}

function keep(
  infra: AnyInfra,
  entry: Entry,
  child: ComputeContract,
  previous: EntryStatus | undefined,
  now: number,
): EntryPlan {
  const { name, restartPolicy } = entry;
  const restart = restartPolicy === 'OnFailure' ? restartAfter(child, previous?.restart, now) : undefined;
  const status = { ...observe(name, child), restart: restart ?? settled(previous?.restart) };
  if (restart) {
    const dueAt = Date.parse(restart.pending.at);
    if (dueAt > now)
      return {
        status: {
          ...status,
          phase: isFinished(child) ? 'Failed' : 'Abandoned',
          next: `It is rented again at ${restart.pending.at}.`,
        },
        dueAt,
      };
    // The failed contract goes only once the restart is stored, or a crash would leave no sign of either.
    const isStored = previous?.restart?.pending?.replaces === child.metadata.uid;
    return {
      status: { name, phase: 'Requesting', restart },
      ...(isStored ? { action: deletion(child) } : { dueAt }),
    };
  }
  const endsWhenComplete = 'endWhen' in infra.spec && infra.spec.endWhen === 'Complete';
  if (endsWhenComplete && status.sandbox && status.phase === 'Deployed')
    return { status: { ...status, phase: 'Releasing' }, action: { type: 'release', child } };
  if (!isOver(child)) {
    const drift = driftOf(infra, entry, child, previous?.restart?.avoid);
    return { status: { ...status, drift: drift.length > 0 ? drift : undefined } };
  }
  // Requested again while the last rental's contract is on its way out: the next is made when that has gone.
  const isAnew =
    previous?.phase === 'Staged' || (previous?.phase === 'Requesting' && !previous.computeContract);
  return { status: isAnew && child.metadata.deletionTimestamp ? { name, phase: 'Requesting' } : status };
}

function letGo({ name, state, releaseRequestedAt: stamp }: Entry, child: ComputeContract): EntryPlan {
  const status = observe(name, child);
  // An abandoned machine may still run, which the entry says until a record has taken that over.
  if (state === 'Staged' && isOver(child))
    return { status: isFinished(child) ? { ...status, phase: 'Staged' } : status, action: deletion(child) };
  const isNewStamp = stamp !== undefined && stamp !== child.spec.releaseRequestedAt;
  const asks = isFinished(child)
    ? isNewStamp && status.phase === 'Failed'
    : isNewStamp || !child.spec.release;
  return { status, action: asks ? { type: 'release', child, stamp } : undefined };
}

function observe(name: string, child: ComputeContract): EntryStatus {
  const { reason, message, next, contract } = child.status;
  const sandbox = contract?.sandbox;
  return {
    name,
    phase: observedPhase(child),
    computeContract: child.metadata.name,
    winner: contract?.winner?.did,
    receiptUri: contract?.receipt?.uri,
    reason,
    message,
    next,
    sandbox: sandbox && {
      exitCode: sandbox.exitCode,
      timedOut: sandbox.timedOut,
      stoppedBy: sandbox.stoppedBy,
    },
  };
}

/** A sandbox that an EphemeralInfra left behind for its output. It gives way to the next run. */
function isKeepsake(contract: ComputeContract): boolean {
  const { labels, ownerReferences = [] } = contract.metadata;
  const isLeft = ownerReferences.length === 0 && labels?.[KIND_LABEL] === 'EphemeralInfra';
  return isLeft && isFinished(contract) && contract.status.contract?.sandbox !== undefined;
}

function observedPhase(child: ComputeContract): EntryStatus['phase'] {
  const { phase } = child.status;
  if (phase === 'Released' || phase === 'Failed' || phase === 'Releasing' || phase === 'Abandoned')
    return phase;
  if (wantsRelease(child)) return 'Releasing';
  return phase === 'Held' ? 'Deployed' : 'Requesting';
}

function deletion(child: ComputeContract): Action | undefined {
  return child.metadata.deletionTimestamp ? undefined : { type: 'delete', child };
}

function setAside(name: string): EntryStatus {
  const message = 'its contract was deleted before the bidder confirmed the release';
  return { name, phase: 'Abandoned', reason: 'Abandoned', message, next: 'See: tender get contracts' };
}

function settled(restart: Restart | undefined): Restart | undefined {
  return restart && { failures: restart.failures, avoid: restart.avoid };
}

function refusal(name: string, { metadata }: ComputeContract): EntryStatus {
  const [owner] = metadata.ownerReferences ?? [];
  const holder = owner ? `belongs to ${owner.kind} "${owner.name}"` : 'exists already';
  return {
    name,
    phase: 'Failed',
    reason: NAME_TAKEN,
    message: `its contract would be named "${metadata.name}", which ${holder}`,
    next: 'Give the entry another name.',
  };
}

import { TenderError } from '../host/errors.ts';
import type { Cluster } from '../kinds/cluster.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { isFinished, obstacleOf } from '../kinds/contract-phase.ts';
import type { Condition } from '../kinds/fields.ts';
import type { AnyInfra, EntryStatus, EphemeralInfra } from '../kinds/infra.ts';
import type { Resource } from '../kinds/kind.ts';
import { NO_REQUESTER } from '../kinds/names.ts';
import { describeEnding, type SandboxEnding } from '../kinds/sandbox.ts';
import { isInfra, TO_RENT_AGAIN } from './entries.ts';

export type Observed = Resource & {
  status?: {
    phase?: string;
    reason?: string;
    message?: string;
    next?: string;
    observedGeneration?: number;
    conditions?: Condition[];
  };
};

/** The state in which an object has become what its spec asks, or why it will not. Undefined: it is on its way. */
export type Arrival = string | TenderError | undefined;

const SETTLED = ['Ready', 'Running', 'Listening', 'Suspended', 'Acked'];

export function isCurrent({ metadata, status }: Observed): boolean {
  return status?.observedGeneration === metadata.generation;
}

export function arrivalOf(object: Observed): Arrival {
  const { kind, status } = object;
  if (!status) return 'stored';
  if (!isCurrent(object)) return undefined;
  if (isInfra(object)) return infraArrival(object);
  if (kind === 'ComputeContract') return contractArrival(object as ComputeContract);
  if (kind === 'Cluster' && !(object as Cluster).spec.running)
    return status.conditions?.some(({ reason }) => reason === 'Stopped') ? 'Stopped' : undefined;
  const { phase = '', reason = phase, message = `it is ${phase}`, next } = status;
  if (['Failed', 'Lost', 'Unavailable'].includes(phase)) return new TenderError(reason, message, { next });
  return SETTLED.includes(phase) ? phase : undefined;
}

function contractArrival(contract: ComputeContract): Arrival {
  const { spec, status } = contract;
  if (spec.release && status.phase !== 'Abandoned') return isFinished(contract) ? status.phase : undefined;
  const arrival = status.phase === 'Held' ? 'Held' : undefined;
  return obstacleOf(contract) ?? programFailure(status.contract?.sandbox) ?? arrival;
}

function programFailure(ending: SandboxEnding | undefined, where = ''): TenderError | undefined {
  if (!ending || ending.exitCode === 0) return undefined;
  return new TenderError('ProgramFailed', where + describeEnding(ending), { next: 'Its output is above.' });
}

function infraArrival(infra: AnyInfra): Arrival {
  const { phase, contracts = [], endReason } = infra.status as EphemeralInfra['status'];
  if (phase === 'Deleting' && endReason !== 'Complete')
    return new TenderError('Deleted', 'it is being deleted');
  if (endReason === 'Deadline')
    return new TenderError('Deadline', 'it reached its deadline', { next: 'Raise its ttlSeconds.' });

  const requested = new Set(
    infra.spec.contracts.filter(({ state }) => state === 'Requested').map(({ name }) => name),
  );
  const obstacle = contracts
    .filter(({ name }) => requested.has(name))
    .map(entryObstacle)
    .find(Boolean);
  if (obstacle) return obstacle;
  const isMoving = (entry: EntryStatus) =>
    entry.phase === 'Requesting' ||
    entry.phase === 'Releasing' ||
    // Its status is of its contract, which has yet to hear of the release.
    (entry.phase === 'Deployed' && !requested.has(entry.name)) ||
    entry.restart?.pending;
  if (!endReason && contracts.some(isMoving)) return undefined;
  // Only now, so that one program's failure does not hide another's output.
  const failures = contracts.map(
    ({ name, sandbox }) => requested.has(name) && programFailure(sandbox, `entry ${name}: `),
  );
  return failures.find(Boolean) || (endReason ? 'Complete' : phase);
}

/** Why an entry that is Requested will not be Deployed. A guest that shut itself down has done its work, as has a sandbox with a result. */
function entryObstacle({
  name,
  phase,
  reason = phase,
  message,
  next,
  restart,
  sandbox,
}: EntryStatus): TenderError | undefined {
  if (restart?.pending || sandbox || reason === 'GuestPoweroff') return undefined;
  if (phase === 'Failed' || phase === 'Abandoned' || reason === NO_REQUESTER)
    return new TenderError(reason, `entry ${name}: ${message}`, { next });
  if (phase !== 'Released') return undefined;
  return new TenderError('Released', `the machine of entry ${name} is gone${message ? `: ${message}` : ''}`, {
    next: TO_RENT_AGAIN,
  });
}

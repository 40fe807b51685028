import { conditionsFor } from '../control/conditions.ts';
import { SECOND, timestamp } from '../host/clock.ts';
import type { ComputeContract } from '../kinds/compute-contract.ts';
import { formerNameOf, isOver } from '../kinds/contract-phase.ts';
import type { AnyInfra, EntryStatus, EphemeralInfra } from '../kinds/infra.ts';
import { isOwnedBy } from '../kinds/kind.ts';
import { contractNameOf } from './names.ts';
import { type Action, planEntry, type EntryPlan, planRemoval } from './plan-entry.ts';

type Status = EphemeralInfra['status'];
type Ending = Pick<Status, 'expiresAt' | 'endedAt' | 'endReason'>;

export interface Plan {
  /** At most one for each contract. None depends on another. */
  actions: Action[];
  status: Status;
  /** The object has ended or is being deleted, and nothing of it is left to wait for. */
  over: boolean;
  /** When to plan again, if nothing changes before then. */
  dueAt?: number;
}

/** The first phase on the left that any entry is in gives the whole its phase. */
const PHASES = [
  ['Failed', 'Degraded'],
  ['Abandoned', 'Degraded'],
  ['Requesting', 'Deploying'],
  ['Releasing', 'Releasing'],
  ['Deployed', 'Deployed'],
  ['Released', 'Released'],
] as const;

/** What to do about an Infra. `contracts` holds all that it owns, and any other that has or had an entry's derived name. */
export function plan(infra: AnyInfra, contracts: ComputeContract[], now: number): Plan {
  const { kind, metadata, spec } = infra;
  const deleting = metadata.deletionTimestamp !== undefined;
  const { endedAt, endReason } = endingOf(infra, [], now);
  const ended = endedAt !== undefined;

  const unclaimed = new Map(contracts.map((contract) => [contract.metadata.name, contract]));
  const entries = (deleting ? [] : spec.contracts).map((entry) => {
    const name = contractNameOf(kind, metadata.name, entry.name);
    const found = unclaimed.get(name);
    unclaimed.delete(name);
    const records = found ? [] : contracts.filter((each) => formerNameOf(each) === name);
    return planEntry(infra, ended ? { ...entry, state: 'Released' } : entry, found, now, records);
  });
  const keepOutput = deleting && endReason !== undefined && endReason !== 'Deleted';
  const removals = [...unclaimed.values()]
    .filter((each) => isOwnedBy(each, infra))
    .map((each) => planRemoval(each, keepOutput));

  const present = (deleting ? removals : entries).map(({ status }) => status);
  // Its record would otherwise end by calling them released.
  const setAside = (deleting ? (infra.status.contracts ?? []) : []).filter(
    ({ name, phase }) => phase === 'Abandoned' && !present.some((item) => item.name === name),
  );
  const items = [...present, ...setAside];
  const ending = endingOf(infra, items, now);
  const phase = deleting ? 'Deleting' : ending.endedAt ? 'Ending' : phaseOf(items);
  const conditions = conditionsFor(observations(phase, items), infra.status.conditions, now);
  const isRunning = contracts.some((each) => isOwnedBy(each, infra) && !isOver(each));
  return {
    actions: [...entries, ...removals].flatMap(({ action }) => action ?? []),
    status: { phase, message: tally(items), conditions, contracts: items, ...ending },
    over: (deleting || ending.endedAt !== undefined) && !isRunning && removals.length === 0,
    dueAt: soonest(entries, ending),
  };
}

function endingOf(infra: AnyInfra, items: EntryStatus[], now: number): Ending {
  if (!isEphemeral(infra)) return {};
  const { metadata, spec, status } = infra;
  if (status.endedAt)
    return { expiresAt: status.expiresAt, endedAt: status.endedAt, endReason: status.endReason };
  const deadline = Date.parse(metadata.creationTimestamp) + spec.ttlSeconds * SECOND;
  const expiresAt = timestamp(deadline);
  const end = (endReason: Ending['endReason']) => ({ expiresAt, endedAt: timestamp(now), endReason });
  if (now >= deadline) return end('Deadline');
  if (metadata.deletionTimestamp) return end('Deleted');
  return spec.endWhen === 'Complete' && isComplete(items) ? end('Complete') : { expiresAt };
}

export function isEphemeral(infra: AnyInfra): infra is EphemeralInfra {
  return infra.kind === 'EphemeralInfra';
}

function isComplete(items: EntryStatus[]): boolean {
  const begun = items.filter(({ phase }) => phase !== 'Staged');
  const isDone = ({ phase, restart }: EntryStatus) =>
    (phase === 'Released' || phase === 'Failed' || phase === 'Abandoned') && !restart?.pending;
  return begun.length > 0 && begun.every(isDone);
}

function phaseOf(items: EntryStatus[]): Status['phase'] {
  return PHASES.find(([phase]) => items.some((item) => item.phase === phase))?.[1] ?? 'Staged';
}

function tally(items: EntryStatus[]): string {
  const counts = new Map<string, number>();
  for (const { phase } of items) counts.set(phase, (counts.get(phase) ?? 0) + 1);
  return [...counts].map(([phase, count]) => `${count} ${phase}`).join(', ') || 'no entries';
}

function observations(phase: Status['phase'], items: EntryStatus[]) {
  const edits = items.flatMap(({ name, drift }) => (drift ? `${name} (${drift.join(', ')})` : []));
  const drifted = {
    reason: 'TemplateDrift',
    message: `edits wait for the next rental of ${edits.join(', ')}`,
  };
  return [
    { type: 'Ready', holds: phase === 'Deployed', reason: phase },
    { type: 'UpToDate', holds: edits.length === 0, ...(edits.length > 0 ? drifted : { reason: 'UpToDate' }) },
  ];
}

function soonest(entries: EntryPlan[], { expiresAt, endedAt }: Ending): number | undefined {
  const times = entries.flatMap(({ dueAt }) => dueAt ?? []);
  if (expiresAt && !endedAt) times.push(Date.parse(expiresAt));
  return times.length > 0 ? Math.min(...times) : undefined;
}

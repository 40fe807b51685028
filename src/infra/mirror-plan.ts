import { isDeepStrictEqual } from 'node:util';
import type { StoredRecord } from '../atproto/records.ts';
import { MINUTE, timestamp } from '../host/clock.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import { shortHash } from '../host/hash.ts';
import type { AnyInfra, EphemeralInfra } from '../kinds/infra.ts';
import { hasEnded, recordFault, type RecordStatus, statusIn } from '../market/infra-record.ts';
import { asStored } from '../store/json.ts';
import { asDeclaredIn, collectionFor, declarationOf, hashOf, withDeclaration } from './declaration.ts';
import { INFRA_FINALIZER } from './names.ts';
import { limitFault } from './record-limits.ts';

/** The least time between two writes of progress, and the time between two looks at a two-way record. */
export const INTERVAL = MINUTE;

export type Step =
  /** `base` is the hash of the declaration that the two agreed on before. */
  | { type: 'write'; value: object; base?: string }
  /** `overrules`: an edit of the object is lost by it. */
  | { type: 'pull'; declared: AnyInfra; overrules: boolean }
  | { type: 'rest'; isBehind: boolean }
  | { type: 'invalid'; fault: string }
  | { type: 'deleteObject' }
  /** Give up this key, and take another. */
  | { type: 'move' };

/** Marks the records of this object. Workspaces and hosts can share an account, and so a name is not enough. */
export function writerOf({ metadata }: AnyInfra): string {
  return shortHash(metadata.uid, 16);
}

/** The record, if it is this object's. One that is known to be stays so when a client drops the mark. */
export function ownRecord(infra: AnyInfra, found: StoredRecord | undefined): StoredRecord | undefined {
  const writer = found && statusIn(found.value)?.writer;
  const isOwn = writer ? writer === writerOf(infra) : infra.status.record?.cid !== undefined;
  return isOwn ? found : undefined;
}

/** Why the object cannot be written as a record. */
export function unfitness(infra: AnyInfra): TenderError | undefined {
  const fault = recordFault(collectionFor(infra), withDeclaration(undefined, infra));
  const unfit =
    fault &&
    new TenderError('Unpublishable', `a record cannot hold this: ${fault}`, { next: 'Change that field.' });
  return limitFault(declarationOf(infra)) ?? (unfit || undefined);
}

/** How long until progress may be written again. A clock that was set back ends the wait. */
export function quietFor({ status }: AnyInfra, now: number): number {
  const since = status.record?.writtenAt ? now - Date.parse(status.record.writtenAt) : INTERVAL;
  return since < 0 ? 0 : Math.max(0, INTERVAL - since);
}

/**
 * The next step for an object that has not ended. `found` is what a read that succeeded found at its key.
 * Under a quota, a record may bring the object up to `mostEntries` and no further.
 */
export function planSync(
  infra: AnyInfra,
  found: StoredRecord | undefined,
  now: number,
  mostEntries = Infinity,
): Step {
  const { cid, sync, declarationHash, pendingHash } = infra.status.record ?? {};
  // What befell the record while nobody looked at it must not take effect when Publish becomes Both.
  const obeys = infra.spec.record?.sync !== 'Publish' && sync !== 'Publish';
  const record = ownRecord(infra, found);
  const status = progressOf(infra);
  const push = (base?: string): Step => ({
    type: 'write',
    value: { ...withDeclaration(record?.value, infra), status },
    base,
  });

  if (!record && obeys && cid) return { type: 'deleteObject' };
  if (!record) return found ? { type: 'move' } : push();
  const declared = read(record, infra);
  if (typeof declared === 'string' && obeys) return { type: 'invalid', fault: declared };
  if (hasEnded(record.value)) return { type: obeys ? 'deleteObject' : 'move' };
  if (typeof declared === 'string') return push();

  const [ours, theirs] = [hashOf(infra), hashOf(declared)];
  if (ours !== theirs) {
    // A write of ours whose outcome was never stored is no edit by someone else.
    if (!obeys || theirs === declarationHash || theirs === pendingHash) return push(theirs);
    const entries = declared.spec.contracts.length;
    if (entries > Math.max(mostEntries, infra.spec.contracts.length))
      return {
        type: 'invalid',
        fault: `it has ${entries} entries, and the quota of machines is ${mostEntries}`,
      };
    return { type: 'pull', declared, overrules: ours !== (declarationHash ?? pendingHash) };
  }
  const isBehind = !isDeepStrictEqual(record.value.status, status);
  return isBehind && quietFor(infra, now) === 0
    ? { type: 'write', value: { ...record.value, status }, base: theirs }
    : { type: 'rest', isBehind };
}

export function isOver({ metadata, status }: AnyInfra): boolean {
  return metadata.deletionTimestamp !== undefined || 'endedAt' in status;
}

/** Whether the object has ended and some of its machines may still run. */
export function isWindingDown(infra: AnyInfra): boolean {
  const { deletionTimestamp, finalizers = [] } = infra.metadata;
  return isOver(infra) && (!deletionTimestamp || finalizers.includes(INFRA_FINALIZER));
}

/**
 * The status of a record that is to end: first that it is ending, and `ended` only once the machines have gone.
 * If the record says as much already, that is its own.
 */
export function planEnding(
  infra: AnyInfra,
  record: StoredRecord,
  now: number,
): RecordStatus & { endedAt: string } {
  const before = statusIn(record.value);
  const { endedAt, endReason = 'Deleted' } = infra.status as EphemeralInfra['status'];
  const ending = {
    endedAt: before?.endedAt ?? endedAt ?? infra.metadata.deletionTimestamp ?? timestamp(now),
    endReason: before?.endReason ?? endReason.toLowerCase(),
  };
  if (before?.phase === 'ended' || (before?.endedAt && isWindingDown(infra))) return { ...before, ...ending };

  const { contracts: current = [], ...progress } = progressOf(infra);
  // An object that goes on without its record has no last word on its machines.
  if (!isOver(infra)) return { ...progress, ...ending, phase: 'ended' };
  // A deleting object forgets each entry as its contract goes.
  const forgotten =
    before?.contracts?.filter(({ name }) => !current.some((item) => item.name === name)) ?? [];
  const contracts = [...current, ...forgotten];
  if (isWindingDown(infra))
    return {
      ...progress,
      ...ending,
      contracts,
      phase: ending.endReason === 'deleted' ? 'deleting' : 'ending',
    };
  const settled = contracts.map((item) =>
    ['staged', 'released', 'failed', 'abandoned'].includes(item.phase)
      ? item
      : { ...item, phase: 'released', message: undefined },
  );
  return asStored({ ...progress, ...ending, contracts: settled, phase: 'ended' });
}

function progressOf(infra: AnyInfra): RecordStatus {
  const { phase, contracts = [], expiresAt } = infra.status as EphemeralInfra['status'];
  const published = new Set(declarationOf(infra).contracts?.map(({ name }) => name));
  const items = contracts
    .filter(({ name }) => published.has(name))
    .map((item) => ({
      name: item.name,
      phase: item.phase.toLowerCase(),
      winner: item.winner,
      receipt: item.receiptUri,
      // The message itself can name a secret's path or quote a guest's output.
      message: item.reason?.slice(0, 64),
    }));
  return asStored({ phase: phase.toLowerCase(), contracts: items, expiresAt, writer: writerOf(infra) });
}

/** The object as the record would have it, or what is wrong with the record. */
function read({ value }: StoredRecord, infra: AnyInfra): AnyInfra | string {
  try {
    const declared = asDeclaredIn(value, infra);
    return limitFault(declarationOf(declared))?.message ?? declared;
  } catch (error) {
    if (hasReason(error, 'Invalid')) return error.message;
    throw error;
  }
}

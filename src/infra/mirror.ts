import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { parseAtUri, recordCid } from '../atproto/records.ts';
import type { Cache } from '../control/cache.ts';
import { conditionsFor, type Observation } from '../control/conditions.ts';
import { recordWarning } from '../control/events.ts';
import { isOurs, type Runtime } from '../control/runtime.ts';
import { WorkQueue } from '../control/work-queue.ts';
import { unlessAborted } from '../host/abort.ts';
import { MINUTE, SECOND, timestamp } from '../host/clock.ts';
import { hasReason, messageOf, TenderError } from '../host/errors.ts';
import type { AnyInfra, EphemeralInfra, MirrorStatus } from '../kinds/infra.ts';
import { type Key, keyText, type Kind } from '../kinds/kind.ts';
import { GROUP } from '../kinds/names.ts';
import type { Quotas } from '../kinds/quotas.ts';
import { listing, unlisting } from '../market/infra-index.ts';
import { statusIn } from '../market/infra-record.ts';
import { fenced, type Party } from '../market/party.ts';
import { asStored } from '../store/json.ts';
import { collectionFor, hashOf } from './declaration.ts';
import {
  INTERVAL,
  isOver,
  isWindingDown,
  ownRecord,
  planEnding,
  planSync,
  quietFor,
  unfitness,
  writerOf,
} from './mirror-plan.ts';
import { RECORD_FINALIZER } from './names.ts';
import { OwnerRepo } from './owner-repo.ts';

/** Throws, saying why, if the workspace's Requester does not run. */
export type RequesterOf = (workspace: string) => Promise<{ party: Party; quotas?(): Quotas | undefined }>;

/** How long until the next pass. Undefined: until the object changes. */
type Wait = number | undefined;

const WRITE = { manager: `${GROUP}/mirror` };
const CONDITIONS = ['Synced', 'RecordValid', 'SyncConflict'];
const SYNCED = { type: 'Synced', holds: true, reason: 'InSync' };
const VALID = { type: 'RecordValid', holds: true, reason: 'Valid' };
const NO_CONFLICT = { type: 'SyncConflict', holds: false, reason: 'NoConflict' };
const CONFLICT = {
  type: 'SyncConflict',
  holds: true,
  reason: 'RecordWon',
  message: 'the object and its record were both edited, and the record won. Apply the lost edit again.',
};

/** How long after its deletion an object with no machines waits for a repo that does not take the ending. */
const ENDING_PATIENCE = MINUTE;
const ENDING_RETRY = 5 * SECOND;

/**
 * Keeps the record of each object that has `spec.record`. It has queues of its own beside the kind's controller,
 * so that no rental or release waits for it, and objects without a record never enter them.
 */
export class Mirror {
  readonly #runtime: Runtime;
  readonly #kind: Kind<AnyInfra>;
  readonly #requesterOf: RequesterOf;
  /** By workspace, since each may have a PDS of its own, and one that is slow must hold up no other. */
  readonly #queues = new Map<string, WorkQueue>();
  readonly #stop = new AbortController();
  #isOpen = false;

  /** `cache` must not have started yet. */
  constructor(runtime: Runtime, kind: Kind<AnyInfra>, cache: Cache<AnyInfra>, requesterOf: RequesterOf) {
    this.#runtime = runtime;
    this.#kind = kind;
    this.#requesterOf = requesterOf;
    setMaxListeners(0, this.#stop.signal);
    cache.listen((key, now, before) => {
      if (!now || !isMirrored(now)) return;
      if (!before || !isDeepStrictEqual(inputsOf(now), inputsOf(before))) this.#wake(key);
    });
    runtime.duty?.listen?.(() => {
      for (const { metadata } of cache.values().filter(isMirrored)) this.#wake(metadata);
    });
  }

  start(): void {
    this.#isOpen = true;
    for (const queue of this.#queues.values()) queue.open();
  }

  async stop(): Promise<void> {
    this.#isOpen = false;
    this.#stop.abort();
    await Promise.all([...this.#queues.values()].map((queue) => queue.close()));
  }

  #wake(key: Key): void {
    let queue = this.#queues.get(key.namespace);
    if (!queue) {
      queue = new WorkQueue(this.#runtime.clock, 4, (text) => this.#pass(text));
      this.#queues.set(key.namespace, queue);
      if (this.#isOpen) queue.open();
    }
    queue.add(keyText(key));
  }

  async #pass(text: string): Promise<Wait> {
    const { store, clock, log } = this.#runtime;
    const [namespace = '', name = ''] = text.split('/');
    const infra = await store.get(this.#kind, { namespace, name });
    if (!infra || !isOurs(this.#runtime, infra)) return undefined;
    try {
      if (infra.spec.record && !isOver(infra) && !infra.status.record?.ending) return await this.#sync(infra);
      return isHeld(infra) ? await this.#end(infra) : undefined;
    } catch (error) {
      if (this.#stop.signal.aborted || hasReason(error, 'NotLeader')) return undefined;
      const latest = await store.get(this.#kind, infra.metadata);
      if (latest?.metadata.uid !== infra.metadata.uid) return undefined;
      if (hasReason(error, 'Conflict')) return 0;
      log.warn({ workspace: namespace, name, error: messageOf(error) }, 'record not synced');
      await this.#report(latest, latest.status.record, unsynced(error));
      // The queue's own wait may have grown to minutes before the deletion.
      if (latest.metadata.deletionTimestamp && !isLate(latest, clock.now() - ENDING_RETRY))
        return ENDING_RETRY;
      throw error;
    }
  }

  async #sync(found: AnyInfra): Promise<Wait> {
    const { store, clock, log } = this.#runtime;
    const { metadata, spec, status } = found;
    // The controller's status wakes us, and until then there is nothing true to publish.
    if (status.observedGeneration !== metadata.generation) return undefined;
    let infra = isHeld(found) ? found : await this.#hold(found, true);
    const unfit = unfitness(infra);
    if (unfit) return void (await this.#report(infra, status.record, unsynced(unfit)));
    const isSynced = status.conditions?.some((each) => each.type === 'Synced' && each.status === 'True');
    const quiet = quietFor(infra, clock.now());
    if (
      isSynced &&
      status.record?.syncedGeneration === metadata.generation &&
      status.record.indexed &&
      quiet > 0
    )
      return quiet;

    const repo = await this.#repoOf(infra);
    const { quotas } = await this.#requester(infra);
    const uri =
      status.record?.uri ?? (await repo.freeUri(collectionFor(infra), metadata.name, writerOf(infra)));
    const record = await repo.get(uri);
    const step = planSync(infra, record, clock.now(), quotas?.()?.machines);
    let known: MirrorStatus = { ...status.record, uri };
    let cid = record?.cid;
    const hash = hashOf(step.type === 'pull' ? step.declared : infra);
    const isEdit = hash !== known.declarationHash;
    switch (step.type) {
      case 'deleteObject': {
        const { resourceVersion } = infra.metadata;
        log.info({ name: metadata.name, uri }, 'deleting an object whose record has ended or gone');
        return void (await store.delete(this.#kind, metadata, { resourceVersion }));
      }
      case 'move':
        await this.#report(infra, { ...known, ending: true });
        return 0;
      case 'invalid': {
        const message = `${uri} is invalid, so neither side is changed: ${step.fault}`;
        const problem = unsynced(
          new TenderError('InvalidRecord', message, {
            next: 'Mend it, or set "sync: Publish" to replace it.',
          }),
        );
        await this.#report(infra, known, problem, { ...problem, type: 'RecordValid' });
        return INTERVAL;
      }
      case 'pull': {
        const { description = null, ...rest } = step.declared.spec;
        const patch = {
          metadata: { resourceVersion: infra.metadata.resourceVersion },
          spec: { ...rest, description },
        };
        infra = await store.patch(this.#kind, metadata, patch, WRITE);
        break;
      }
      case 'write': {
        const indexed = known.indexed && !isEdit && record !== undefined;
        const writtenAt = timestamp(clock.now());
        known = { ...known, declarationHash: step.base, pendingHash: hash, writtenAt, indexed };
        await this.#report(infra, known);
        await repo.swap(uri, step.value, record);
        cid = recordCid(step.value);
      }
    }

    const { sync = 'Both' } = spec.record ?? {};
    const isOverruled = step.type === 'pull' && step.overrules;
    known = {
      uri,
      cid,
      sync,
      syncedGeneration: infra.metadata.generation,
      declarationHash: hash,
      writtenAt: known.writtenAt,
      indexed: known.indexed && !isEdit,
    };
    // Before the index, whose trouble must not make us forget what the two sides agree on.
    infra = await this.#report(
      infra,
      known,
      VALID,
      ...(isEdit ? [isOverruled ? CONFLICT : NO_CONFLICT] : []),
    );
    // The deadline that the index needs comes with the controller's next status.
    if (step.type === 'pull') return 0;
    if (!known.indexed) await repo.changeIndex(listing(listingOf(infra, uri)));
    await this.#report(infra, { ...known, indexed: true }, SYNCED);
    if (step.type === 'rest' && step.isBehind) return quietFor(infra, clock.now());
    return sync === 'Both' ? INTERVAL : undefined;
  }

  /** Ends the record, because the object has ended or no longer wants this one. */
  async #end(found: AnyInfra): Promise<Wait> {
    const { clock, log } = this.#runtime;
    const known = found.status.record;
    // Without this, a spec.record that came back would take our own ending as an order to delete the object.
    const infra = known && !isOver(found) ? await this.#report(found, { ...known, ending: true }) : found;
    try {
      if (known) await this.#writeEnding(infra, known.uri);
    } catch (error) {
      const { name } = infra.metadata;
      const isHopeless = hasReason(error, 'AccountChanged', 'InvalidIndex');
      const givesUp =
        isHopeless ||
        (isLate(infra, clock.now()) && !isWindingDown(infra) && !hasReason(error, 'RecordChanged'));
      if (this.#stop.signal.aborted || !givesUp) throw error;
      log.warn({ name, uri: known?.uri, error: messageOf(error) }, 'gave up ending a record');
    }
    if (isWindingDown(infra)) return undefined;
    const cleared = isOver(infra) ? infra : await this.#apply(infra, {});
    if (cleared.spec.record && !isOver(cleared)) return 0;
    return void (await this.#hold(cleared, false));
  }

  async #writeEnding(infra: AnyInfra, uri: string): Promise<void> {
    const repo = await this.#repoOf(infra);
    const record = ownRecord(infra, await repo.get(uri));
    const status = record && planEnding(infra, record, this.#runtime.clock.now());
    if (
      record &&
      statusIn(record.value)?.phase !== 'ended' &&
      !isDeepStrictEqual(status, record.value.status)
    )
      await repo.swap(uri, { ...record.value, status }, record);
    if (isWindingDown(infra)) return;
    const { collection, rkey } = parseAtUri(uri);
    const ending = status && { endedAt: status.endedAt, endReason: status.endReason };
    await repo.changeIndex(unlisting({ collection, rkey }, writerOf(infra), ending));
  }

  #requester({ metadata }: AnyInfra): ReturnType<RequesterOf> {
    return unlessAborted(this.#stop.signal, () => this.#requesterOf(metadata.namespace));
  }

  async #repoOf(infra: AnyInfra): Promise<OwnerRepo> {
    const { party } = await this.#requester(infra);
    return new OwnerRepo(fenced(party, this.#runtime.duty?.check), this.#stop.signal);
  }

  /** Stores the mirror's part of the status. Conditions that are not given stay, and new trouble is also left for `tender why`. */
  async #report(
    infra: AnyInfra,
    record: MirrorStatus | undefined,
    ...seen: Observation[]
  ): Promise<AnyInfra> {
    const before = infra.status.conditions?.filter(({ type }) => CONDITIONS.includes(type)) ?? [];
    const fresh = conditionsFor(seen, before, this.#runtime.clock.now());
    const all = [...fresh, ...before];
    const conditions = [...new Set([...before, ...fresh].map(({ type }) => type))].flatMap(
      (type) => all.find((each) => each.type === type) ?? [],
    );
    const status = asStored({ record, conditions });
    if (isDeepStrictEqual(status.record, infra.status.record) && isDeepStrictEqual(conditions, before))
      return infra;
    const stored = await this.#apply(infra, status);
    const trouble = seen.find(({ message }) => message);
    if (trouble?.message) await recordWarning(this.#runtime, infra, trouble.reason, trouble.message);
    return stored;
  }

  /** The fields are the mirror's alone, so the object may have changed in other ways since it was read. */
  #apply({ metadata: { namespace, name, uid } }: AnyInfra, status: object): Promise<AnyInfra> {
    const draft = { metadata: { namespace, name, uid }, status };
    return this.#runtime.store.apply(this.#kind, draft, { ...WRITE, subresource: 'status', force: true });
  }

  #hold({ metadata }: AnyInfra, held: boolean): Promise<AnyInfra> {
    const others = metadata.finalizers?.filter((each) => each !== RECORD_FINALIZER) ?? [];
    const finalizers = held ? [...others, RECORD_FINALIZER] : others;
    const patch = { metadata: { resourceVersion: metadata.resourceVersion, finalizers } };
    return this.#runtime.store.patch(this.#kind, metadata, patch, WRITE);
  }
}

function isLate({ metadata: { deletionTimestamp } }: AnyInfra, now: number): boolean {
  return deletionTimestamp !== undefined && now - Date.parse(deletionTimestamp) >= ENDING_PATIENCE;
}

function isHeld({ metadata }: AnyInfra): boolean {
  return metadata.finalizers?.includes(RECORD_FINALIZER) ?? false;
}

function isMirrored(infra: AnyInfra): boolean {
  return infra.spec.record !== undefined || isHeld(infra);
}

/** All that a pass depends on but does not write. Woken by its own writes, a failing mirror would never back off. */
function inputsOf(infra: AnyInfra): unknown {
  const { record: _, conditions: _all, ...status } = infra.status;
  return [infra.metadata.uid, infra.metadata.generation, isOver(infra), isWindingDown(infra), status];
}

function listingOf(infra: AnyInfra, uri: string) {
  const { collection, rkey } = parseAtUri(uri);
  const { expiresAt } = infra.status as EphemeralInfra['status'];
  return asStored({
    collection,
    rkey,
    createdAt: infra.metadata.creationTimestamp,
    expiresAt,
    writer: writerOf(infra),
  });
}

function unsynced(error: unknown): Observation {
  const { reason = 'Retrying', next } = error instanceof TenderError ? error : {};
  return { type: 'Synced', holds: false, reason, message: messageOf(error) + (next ? `. ${next}` : '') };
}

import { hasReason } from '../../host/errors.ts';
import { Turns } from '../../host/turns.ts';
import { Cluster } from '../../kinds/cluster.ts';
import { ComputeContract } from '../../kinds/compute-contract.ts';
import type { Quota } from '../../kinds/console.ts';
import type { Draft, Key, Kind, Metadata, Resource } from '../../kinds/kind.ts';
import { COUNTED, excess, limitOf, NO_USE, type Quotas, total } from '../../kinds/quotas.ts';
import { isJsonObject } from '../../store/json.ts';
import {
  type Patch,
  type Preconditions,
  type Store,
  unlessGone,
  type WriteOptions,
} from '../../store/store.ts';
import { isContract, WRITABLE, type Writable } from '../writable.ts';
import { expectAllowed, expectOwn, forbidden, refusal } from './rules.ts';
import { objectsIn, spentAmong, useOf } from './use.ts';
import { isShown, READABLE, shown } from './view.ts';

export interface ConfinedStore extends Store {
  /** What the member has asked for, against each quota. */
  usage(): Promise<Quota[]>;
}

interface Confines {
  workspace: string;
  quotas(): Quotas;
  /** From then on the member's things can only be given up. */
  gone: AbortSignal;
}

/** A write, as one verb makes it. `metadata` goes over the caller's. */
type Send<T> = (metadata: Partial<Metadata>, options: WriteOptions) => Promise<T>;

const MOST_ATTEMPTS = 20;

/** By workspace, and outside any one store, since a member who signs in again gets another. */
const turns = new Turns();

/** Resolves once every write that has been begun for the workspace is made or refused. */
export function writesSettled(workspace: string): Promise<void> {
  return turns.take(workspace, async () => {});
}

/**
 * The store as one member may use it. Refusals are `Forbidden` or `OverQuota`.
 *
 * Each write is tried as a dry run, judged by its result, and then made on the version that was judged.
 */
export function confinedStore(store: Store, { workspace, quotas, gone }: Confines): ConfinedStore {
  function inside<K extends { namespace?: string }>(kinds: Kind[], kind: Kind, key: K): K {
    if (!kinds.includes(kind)) {
      const verb = kinds === READABLE ? 'read' : 'write';
      const names = kinds.map((each) => each.kind).join(', ');
      throw refusal(forbidden(`a member cannot ${verb} ${kind.plural}`, `Use one of: ${names}.`));
    }
    if ((key.namespace ?? workspace) === workspace) return { ...key, namespace: workspace };
    throw refusal(forbidden(`your workspace is ${workspace}`, 'Leave the namespace out.'));
  }

  async function write<T extends Resource>(
    kind: Kind<T>,
    given: Key & Partial<Metadata>,
    options: WriteOptions,
    send: Send<T>,
    isCreate = false,
  ): Promise<T> {
    const { namespace, name, resourceVersion: wanted } = inside(WRITABLE, kind, given);
    const key = { namespace, name };
    if (options.subresource) throw refusal(forbidden('only Tender writes a status', 'Change the spec.'));
    const read = async () =>
      isCreate ? undefined : ((await store.get(kind, key)) as Resource as Writable | undefined);

    async function attempt(before: Writable | undefined): Promise<T> {
      if (before) expectOwn(before);
      const resourceVersion = wanted || before?.metadata.resourceVersion;
      // Who owns which field decides what Tender's own next write removes.
      const metadata = { ...key, resourceVersion, managedFields: undefined };
      const result = await send(metadata, { ...options, dryRun: true });
      const after = result as Resource as Writable;
      // The store may give a new object a label of Tender's, which is not the member's doing.
      const labels = before ? after.metadata.labels : given.labels;
      expectAllowed(before, { ...after, metadata: { ...after.metadata, labels } }, quotas());
      const surplus = await roomFor(before, after);
      // A request that was let in before a revocation can send its body after it.
      if (gone.aborted && !(before && isContract(before)))
        throw refusal(forbidden('this sign-in has ended', 'Sign in again.'));
      if (options.dryRun) return result;
      const written = await send(metadata, options);
      for (const { metadata: old } of surplus)
        await store.delete(ComputeContract, old, { uid: old.uid }).catch(unlessGone);
      return written;
    }

    return turns.take(workspace, async () => {
      for (let attempts = 1; ; attempts++) {
        const before = await read();
        try {
          return shown(await attempt(before));
        } catch (error) {
          // The version was our condition and not the caller's, so a controller's write must not fail theirs.
          if (wanted || attempts === MOST_ATTEMPTS || !hasReason(error, 'Conflict')) throw error;
          if ((await read())?.metadata.resourceVersion === before?.metadata.resourceVersion) throw error;
        }
      }
    });
  }

  /** Throws if the quotas have no room for the change. Resolves to the finished contracts that must give way. */
  async function roomFor(before: Writable | undefined, after: Writable): Promise<ComputeContract[]> {
    const limits = quotas();
    const [had, more] = [before ? useOf(before, limits) : NO_USE, { ...useOf(after, limits) }];
    for (const what of COUNTED) more[what] -= had[what];
    if (COUNTED.every((what) => more[what] <= 0)) return [];
    const objects = await objectsIn(store, workspace);
    const used = total(objects.map((each) => useOf(each, limits)));
    const lack = excess(limits, used, more);
    if (lack) throw refusal(lack);
    const spent = spentAmong(objects);
    return spent.slice(0, Math.max(0, used.objects + more.objects + spent.length - limits.objects));
  }

  /** So that a manifest which says nothing of isolation gets the only one allowed. */
  function completed<D extends Draft<unknown>>(kind: Kind, draft: D, metadata: Partial<Metadata>): D {
    const { spec = {} } = draft as { spec?: unknown };
    const defaults = kind === Cluster && isJsonObject(spec) && { spec: { isolation: 'vm', ...spec } };
    return { ...draft, ...defaults, metadata: { ...draft.metadata, ...metadata } };
  }

  return {
    async get(kind, key) {
      const found = await store.get(kind, inside(READABLE, kind, key));
      return found && isShown(found) ? shown(found) : undefined;
    },

    async list(kind, selector = {}) {
      const { items, resourceVersion } = await store.list(kind, inside(READABLE, kind, selector));
      return { items: items.filter(isShown).map(shown), resourceVersion };
    },

    async *watch(kind, selector, ...rest) {
      for await (const { type, object } of store.watch(kind, inside(READABLE, kind, selector), ...rest))
        if (isShown(object)) yield { type, object: shown(object) };
    },

    create: (kind, draft, options) =>
      write(
        kind,
        draft.metadata,
        options,
        (metadata, how) => store.create(kind, completed(kind, draft, metadata), how),
        true,
      ),

    update: (kind, object, options) =>
      write(kind, object.metadata, options, (metadata, how) =>
        store.update(kind, completed(kind, object, metadata), how),
      ),

    apply: (kind, draft, options) =>
      write(kind, draft.metadata, options, (metadata, how) =>
        store.apply(kind, completed(kind, draft, metadata), how),
      ),

    patch<T extends Resource>(kind: Kind<T>, key: Key, patch: Patch<T>, options: WriteOptions) {
      const { metadata: given } = (patch ?? {}) as { metadata?: Preconditions };
      const { namespace, name } = key;
      const target = { namespace, name, resourceVersion: given?.resourceVersion };
      return write(kind, target, options, ({ resourceVersion, managedFields }, how) => {
        const pinned = { ...patch, metadata: { ...given, resourceVersion, managedFields } };
        return store.patch(kind, { namespace: workspace, name }, pinned, how);
      });
    },

    async delete(kind, given, options) {
      const key = inside(WRITABLE, kind, given);
      const found = await store.get(kind, key);
      if (!found) return undefined;
      expectOwn(found as Resource as Writable);
      const deleted = await store.delete(kind, key, { ...options, uid: options?.uid ?? found.metadata.uid });
      return deleted && shown(deleted);
    },

    async usage() {
      const limits = quotas();
      const used = total((await objectsIn(store, workspace)).map((each) => useOf(each, limits)));
      return COUNTED.map((name) => ({
        name,
        unit: name === 'mem' ? 'bytes' : 'count',
        used: used[name],
        limit: limitOf(limits, name),
      }));
    },
  };
}

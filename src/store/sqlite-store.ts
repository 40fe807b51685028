import { isDeepStrictEqual } from 'node:util';
import { type Clock, timestamp } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import type { Draft, Key, Kind, Resource } from '../kinds/kind.ts';
import { type Change, ChangeFeed } from './change-feed.ts';
import { mergePatch } from './json.ts';
import { ObjectTable, serialize } from './object-table.ts';
import {
  checkPreconditions,
  describe,
  markedForDeletion,
  notFound,
  revise,
  type Submission,
  type Write,
} from './revise.ts';
import { matcher } from './selector.ts';
import type { Patch, Preconditions, Selector, Store, WriteOptions } from './store.ts';

/** The embedded store. A write is on disk before anyone hears of it. */
export class SqliteStore implements Store {
  readonly #table: ObjectTable;
  readonly #feed: ChangeFeed;
  readonly #clock: Clock;

  constructor(file: string, clock: Clock) {
    this.#table = new ObjectTable(file);
    this.#feed = new ChangeFeed(this.#table.version);
    this.#clock = clock;
  }

  async get<T extends Resource>(kind: Kind<T>, key: Key) {
    return this.#table.get(kind.kind, key) as T | undefined;
  }

  async list<T extends Resource>(kind: Kind<T>, selector: Selector = {}) {
    const { namespace, name } = selector;
    const found =
      namespace && name
        ? [this.#table.get(kind.kind, { namespace, name }) ?? []].flat()
        : this.#table.list(kind.kind, selector);
    return { items: found.filter(matcher(selector)) as T[], resourceVersion: String(this.#table.version) };
  }

  watch<T extends Resource>(
    kind: Kind<T>,
    selector: Selector,
    resourceVersion: string,
    signal: AbortSignal,
    caughtUp?: (resourceVersion: string) => void,
  ) {
    return this.#feed.watch<T>(
      { kind: kind.kind, after: Number(resourceVersion), matches: matcher(selector), caughtUp },
      signal,
    );
  }

  create<T extends Resource, I>(kind: Kind<T, I>, draft: Draft<I>, { manager, dryRun }: WriteOptions) {
    const isOneRow = !draft.metadata.ownerReferences;
    return this.#write(
      kind,
      draft.metadata,
      { manager, dryRun, operation: 'Update', isOneRow },
      (current) => {
        if (!current) return draft;
        // As in Kubernetes, what is wrong with the draft comes first.
        revise(kind, undefined, draft, { manager, operation: 'Update' }, current.metadata.creationTimestamp);
        throw new TenderError('AlreadyExists', `${describe(kind, draft.metadata)} already exists`);
      },
    );
  }

  update<T extends Resource>(kind: Kind<T>, object: T, options: WriteOptions) {
    return this.#write(kind, object.metadata, { ...options, operation: 'Update' }, (current) => {
      if (!current) throw notFound(kind, object.metadata);
      return object;
    });
  }

  patch<T extends Resource>(kind: Kind<T>, key: Key, patch: Patch<T>, options: WriteOptions) {
    return this.#write(kind, key, { ...options, operation: 'Update' }, (current) => {
      if (!current) throw notFound(kind, key);
      const patched = mergePatch(current, patch) as Partial<Resource> | null;
      if (patched?.metadata?.name !== key.name || patched.metadata.namespace !== key.namespace) {
        throw new TenderError(
          'Invalid',
          `a patch cannot change the name or workspace of ${describe(kind, key)}`,
        );
      }
      return patched as Resource;
    });
  }

  apply<T extends Resource, I>(
    kind: Kind<T, I>,
    draft: Draft<Partial<I>>,
    options: WriteOptions & { force?: boolean },
  ) {
    return this.#write(kind, draft.metadata, { ...options, operation: 'Apply' }, (current) => {
      if (!current && options.subresource) throw notFound(kind, draft.metadata);
      if (!current && draft.metadata.uid)
        throw new TenderError('Conflict', `the ${describe(kind, draft.metadata)} with that uid has gone`);
      return draft;
    });
  }

  delete<T extends Resource>(kind: Kind<T>, key: Key, preconditions: Preconditions = {}) {
    return this.#commit((changes) => {
      const current = this.#table.get(kind.kind, key);
      if (!current) return undefined;
      checkPreconditions(kind, current, preconditions);
      return this.#delete(current, changes) as T;
    });
  }

  /** The workspaces that hold an object. */
  workspaces(): string[] {
    return this.#table.namespaces();
  }

  close(): void {
    this.#table.db.close();
  }

  #write<T extends Resource>(
    kind: Kind<T>,
    key: Key,
    write: Write & { isOneRow?: boolean },
    submit: (current?: T) => Submission,
  ): Promise<T> {
    const work = (changes: Change[]) => {
      const current = this.#table.get(kind.kind, key) as T | undefined;
      const next = revise(kind, current, submit(current), write, timestamp(this.#clock.now()));
      if (current && isDeepStrictEqual(current, next)) return current;
      if (write.dryRun) {
        serialize(next);
        return next;
      }
      const saved = this.#save(current, next, changes);
      const mayBeOrphan = !write.subresource && !saved.metadata.deletionTimestamp;
      if (mayBeOrphan && this.#table.isOrphan(saved)) this.#delete(saved, changes);
      return saved as T;
    };
    return this.#commit(work, write.isOneRow);
  }

  #delete(current: Resource, changes: Change[]): Resource {
    const marked = markedForDeletion(current, timestamp(this.#clock.now()));
    return marked === current ? current : this.#save(current, marked, changes);
  }

  /** Stores the object, or removes it if it is being deleted and no finalizer holds it. */
  #save(current: Resource | undefined, next: Resource, changes: Change[]): Resource {
    const done = current && next.metadata.deletionTimestamp && !next.metadata.finalizers?.length;
    const change = done ? this.#table.remove(current, next) : this.#table.save(current, next);
    changes.push(change);
    for (const { kind, metadata } of done ? this.#table.dependentsOf(next) : []) {
      // Read again: it may have gone with a sibling that owned it too.
      const dependent = this.#table.get(kind, metadata);
      if (dependent && this.#table.isOrphan(dependent)) this.#delete(dependent, changes);
    }
    return change.object;
  }

  async #commit<R>(work: (changes: Change[]) => R, checksFirst = false): Promise<R> {
    const changes: Change[] = [];
    const result = await this.#table.db.write(() => work(changes), { checksFirst });
    for (const change of changes) this.#feed.publish(change);
    return result;
  }
}

import { hasReason } from '../host/errors.ts';
import type { Draft, Key, Kind, Resource } from '../kinds/kind.ts';

export interface Selector {
  /** Default: every namespace. */
  namespace?: string;
  name?: string;
  /** As in Kubernetes: `a=b,c!=d,e in (f,g),!h`. */
  labels?: string;
  /** As in Kubernetes: `involvedObject.name=a,type!=Normal`. */
  fields?: string;
  /** A hint, for lists: a store may leave out objects that have none of these texts. Give none that JSON would escape. */
  mentions?: string[];
  /** Leaves out what is archived until after this time, unless its generation has changed since. */
  dueBy?: string;
}

/** All but the finished objects that are only being kept. */
export const UNARCHIVED: Selector = { dueBy: '' };

export interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  object: T;
}

export interface WriteOptions {
  /** Who is recorded as the owner of the fields written. */
  manager: string;
  /** A write changes either the status or all the rest, never both. An approval is part of a CSR's status. */
  subresource?: 'status' | 'approval';
  /** Check the write and return its result, but store nothing. */
  dryRun?: boolean;
}

export type Preconditions = Partial<Pick<Resource['metadata'], 'uid' | 'resourceVersion'>>;

export interface DeleteOptions extends Preconditions {
  /** How long a pod has to end. With 0 it goes at once, even if its node never answers. */
  gracePeriodSeconds?: number;
}

/** A JSON merge patch: null removes a field, and a list is replaced whole. */
export type Patch<T> = T extends unknown[]
  ? T
  : T extends object
    ? { [K in keyof T]?: Patch<T[K]> | null }
    : T;

/**
 * Objects, with no more promised than Kubernetes promises. Treat what is returned as read-only.
 *
 * A write that carries `metadata.uid` or `metadata.resourceVersion` happens only if they still match.
 * Failures are TenderErrors with Kubernetes' reasons: `NotFound`, `AlreadyExists`, `Conflict`, `Invalid`, `Expired`.
 */
export interface Store {
  /** Undefined means that the object surely does not exist. A failed read throws. */
  get<T extends Resource>(kind: Kind<T>, key: Key): Promise<T | undefined>;

  list<T extends Resource>(
    kind: Kind<T>,
    selector?: Selector,
  ): Promise<{ items: T[]; resourceVersion: string }>;

  /**
   * Each change after `resourceVersion`, until `signal` aborts. Throws `Expired` once some would be missed.
   * A store may tell `caughtUp` of a later version, once the caller has taken every change up to it.
   */
  watch<T extends Resource>(
    kind: Kind<T>,
    selector: Selector,
    resourceVersion: string,
    signal: AbortSignal,
    caughtUp?: (resourceVersion: string) => void,
  ): AsyncIterable<WatchEvent<T>>;

  create<T extends Resource, I>(
    kind: Kind<T, I>,
    draft: Draft<NoInfer<I>>,
    options: WriteOptions,
  ): Promise<T>;

  update<T extends Resource>(kind: Kind<T>, object: T, options: WriteOptions): Promise<T>;

  patch<T extends Resource>(
    kind: Kind<T>,
    key: Key,
    patch: Patch<NoInfer<T>>,
    options: WriteOptions,
  ): Promise<T>;

  /**
   * Server-side apply: creates the object if need be, and removes the fields that this manager applied
   * before and now leaves out. Changing another manager's field is a `Conflict` unless forced.
   */
  apply<T extends Resource, I>(
    kind: Kind<T, I>,
    draft: Draft<Partial<NoInfer<I>>>,
    options: WriteOptions & { force?: boolean },
  ): Promise<T>;

  /**
   * Removes the object, or marks it as deleting while it has finalizers. What it alone owns goes after it.
   * Returns the object, or undefined if there was none.
   */
  delete<T extends Resource>(kind: Kind<T>, key: Key, options?: DeleteOptions): Promise<T | undefined>;
}

/** For a create under a derived name, where finding the work already done is as good as doing it. */
export function unlessExists(error: unknown): void {
  if (!hasReason(error, 'AlreadyExists')) throw error;
}

/** Repeats a read and a conditional write for as long as another writer gets in between them. */
export async function retryOnConflict<T>(attempt: () => Promise<T>): Promise<T> {
  for (let attempts = 1; ; attempts++) {
    try {
      return await attempt();
    } catch (error) {
      if (attempts === 10 || !hasReason(error, 'Conflict', 'AlreadyExists')) throw error;
    }
  }
}

/** Lets a write fail because its object has gone, or been replaced by another of the same name. */
export function unlessGone(error: unknown): void {
  if (!hasReason(error, 'NotFound', 'Conflict')) throw error;
}

/** For a store that stands in front of another, and has only writes of its own. */
export function readsOf(store: Store): Pick<Store, 'get' | 'list' | 'watch'> {
  return { get: store.get.bind(store), list: store.list.bind(store), watch: store.watch.bind(store) };
}

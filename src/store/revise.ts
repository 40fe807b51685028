import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { TenderError } from '../host/errors.ts';
import {
  type Key,
  type Kind,
  type ManagedFieldsEntry,
  managedFieldsEntry,
  type Metadata,
  type Resource,
} from '../kinds/kind.ts';
import { specOf, validate } from '../kinds/validate.ts';
import { FieldManagers, type Writer } from './field-managers.ts';
import { isFieldSet } from './field-sets.ts';
import { type JsonObject, withoutNulls } from './json.ts';
import { lastApplied, withLastApplied } from './last-applied.ts';
import type { Preconditions, WriteOptions } from './store.ts';

/** Entries that come from Kubernetes have a time too. */
const OWNERS = managedFieldsEntry.strip().array();

export interface Submission {
  metadata: Key & Partial<Metadata>;
}

export interface Write extends WriteOptions {
  /** Apply merges the submission into the object. Update replaces the object with it. */
  operation: 'Apply' | 'Update';
  force?: boolean;
}

/** What an object becomes after one write: the rules of an API server, with no storage. */
export function revise<T extends Resource>(
  kind: Kind<T>,
  current: T | undefined,
  submitted: Submission,
  write: Write,
  now: string,
): T {
  checkType(kind, submitted);
  const { manager, operation, force = false } = write;
  const subresource = write.subresource && 'status';
  const writer: Writer = {
    manager,
    operation,
    apiVersion: kind.apiVersion,
    ...(subresource && { subresource }),
  };
  const managers = new FieldManagers(current ? ownersAfter(kind, current, submitted, writer) : [], writer);

  const base = current ?? newborn(kind, submitted.metadata, now);
  const before = writable(base, subresource);
  let written = withoutNulls(writable(submitted, subresource));
  if (operation === 'Apply') {
    const byKubectl = manager === 'kubectl' && !subresource;
    written = managers.apply(before, written, force || (byKubectl ? lastApplied(kind, base) : undefined));
    if (byKubectl) written = withLastApplied(written, submitted as Resource);
  }

  if (current) checkPreconditions(kind, current, submitted.metadata);
  const next = validate(kind, combine(base, written, subresource), current);
  // After validation, so that the writer also owns the defaults that it has brought about.
  if (operation === 'Update') managers.update(before, writable(next, subresource));
  if (current && !isDeepStrictEqual(specOf(current), specOf(next))) next.metadata.generation++;
  next.metadata.managedFields = managers.entries();
  if (current?.metadata.deletionTimestamp && addsFinalizer(current, next)) {
    throw new TenderError(
      'Invalid',
      `${describe(kind, base.metadata)} is being deleted, and takes no new finalizer`,
    );
  }
  return next;
}

export function markedForDeletion<T extends Resource>(object: T, now: string): T {
  const { metadata } = object;
  if (metadata.deletionTimestamp) return object;
  return {
    ...object,
    metadata: { ...metadata, deletionTimestamp: now, generation: metadata.generation + 1 },
  };
}

export function checkPreconditions(kind: Kind, { metadata }: Resource, wanted: Preconditions): void {
  const { uid = metadata.uid, resourceVersion = metadata.resourceVersion } = wanted;
  if (uid === metadata.uid && resourceVersion === metadata.resourceVersion) return;
  throw new TenderError('Conflict', `${describe(kind, metadata)} has changed since it was read`, {
    next: 'Read it again, then repeat the change.',
  });
}

export function notFound(kind: Kind, key: Key): TenderError {
  const where = key.namespace && ` in workspace "${key.namespace}"`;
  return new TenderError('NotFound', `there is no ${describe(kind, key)}${where}`, {
    next: key.namespace ? `See what there is with: tender get ${kind.plural} -A` : undefined,
    cause: { details: { kind: kind.plural, name: key.name } },
  });
}

export function describe(kind: Kind, { name }: Key): string {
  return `${kind.kind} "${name}"`;
}

function checkType(kind: Kind, submitted: Submission): void {
  const { apiVersion = kind.apiVersion, kind: name = kind.kind } = submitted as Partial<Resource>;
  if (apiVersion !== kind.apiVersion || name !== kind.kind) {
    throw new TenderError('Invalid', `expected apiVersion ${kind.apiVersion} and kind ${kind.kind}`);
  }
}

function newborn({ apiVersion, kind }: Kind, { namespace, name }: Key, now: string): Resource {
  const metadata = {
    name,
    namespace,
    uid: randomUUID(),
    resourceVersion: '',
    generation: 1,
    creationTimestamp: now,
  };
  return { apiVersion, kind, metadata };
}

/** The fields of metadata that only the server sets. */
const SERVER_FIELDS = new Set<string>([
  'name',
  'namespace',
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'managedFields',
] satisfies (keyof Metadata)[]);

/** An update may rewrite who owns what, as kubectl does when it moves to server-side apply. `[{}]` clears it. */
function ownersAfter(
  kind: Kind,
  current: Resource,
  submitted: Submission,
  writer: Writer,
): ManagedFieldsEntry[] {
  const [stored = [], given] = [current.metadata.managedFields, submitted.metadata.managedFields];
  if (!given || given === stored || writer.subresource) return stored;
  if (writer.operation === 'Apply')
    throw new TenderError(
      'BadRequest',
      `an apply of ${describe(kind, current.metadata)} cannot set managedFields`,
    );
  if (isDeepStrictEqual(given, [{}])) return [];
  const entries = OWNERS.safeParse(given).data;
  return entries?.every(({ fieldsV1 }) => isFieldSet(fieldsV1)) ? entries : stored;
}

/** The part of an object that a write may change. */
function writable(object: Submission, subresource?: 'status'): JsonObject {
  const whole = object as Submission & JsonObject;
  if (subresource) return { status: whole.status };
  const part = pick(whole, (field) => field !== 'apiVersion' && field !== 'kind' && field !== 'status');
  part.metadata = pick(whole.metadata, (field) => !SERVER_FIELDS.has(field));
  return part;
}

/** `base` with `written` in place of that part, and with no managed fields. */
function combine(base: Resource, written: JsonObject, subresource?: 'status'): Resource {
  const stays = (field: string) =>
    field !== 'managedFields' && (Boolean(subresource) || SERVER_FIELDS.has(field));
  const own = pick((written.metadata ?? {}) as JsonObject, (_, value) => !isEmpty(value));
  const rest = pick(base, (field) =>
    field === 'status' ? !subresource : subresource || field === 'apiVersion' || field === 'kind',
  );
  return Object.assign(rest, written, {
    metadata: Object.assign(pick(base.metadata, stays), own),
  }) as unknown as Resource;
}

/** A loop, which is several times quicker than `Object.fromEntries`. No schema has a `__proto__`. */
function pick(object: object, wanted: (field: string, value: unknown) => unknown): JsonObject {
  const picked: JsonObject = {};
  for (const field in object) {
    const value = (object as JsonObject)[field];
    if (field !== '__proto__' && wanted(field, value)) picked[field] = value;
  }
  return picked;
}

/** Kubernetes keeps no empty list or map in metadata. */
function isEmpty(value: unknown): boolean {
  return typeof value === 'object' && Object.keys(value ?? {}).length === 0;
}

function addsFinalizer(current: Resource, next: Resource): boolean {
  return (
    next.metadata.finalizers?.some((finalizer) => !current.metadata.finalizers?.includes(finalizer)) ?? false
  );
}

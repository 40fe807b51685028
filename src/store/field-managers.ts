import { TenderError } from '../host/errors.ts';
import type { ManagedFieldsEntry } from '../kinds/kind.ts';
import {
  changes,
  type FieldSet,
  intersect,
  leavesOf,
  overlay,
  pathsOf,
  presentIn,
  prune,
  subtract,
  union,
} from './field-sets.ts';
import type { JsonObject } from './json.ts';

export type Writer = Omit<ManagedFieldsEntry, 'fieldsType' | 'fieldsV1'>;

interface Owner {
  writer: Writer;
  fields: FieldSet | undefined;
}

/** Nobody owns these as such. */
const GIVEN = { '.': {}, 'f:metadata': {} };

/** Who owns which field of an object, in the course of one write. A write sees either the status or all the rest. */
export class FieldManagers {
  readonly #owners: Owner[];
  readonly #own: Owner;
  /** The other owners of the part that is written. */
  readonly #others: Owner[];

  constructor(entries: ManagedFieldsEntry[], writer: Writer) {
    this.#owners = entries.map(({ fieldsV1, fieldsType: _, ...writer }) => ({
      writer,
      fields: fieldsV1 as FieldSet,
    }));
    const peers = this.#owners.filter((owner) => owner.writer.subresource === writer.subresource);
    const known = peers.find(
      ({ writer: { manager, operation } }) => manager === writer.manager && operation === writer.operation,
    );
    this.#own = known ?? { writer, fields: undefined };
    this.#others = peers.filter((owner) => owner !== known);
    if (!known) this.#owners.push(this.#own);
  }

  /** `current` with `wanted` applied. `mayTake` is the others' fields that it may change, or true for all. */
  apply(current: JsonObject, wanted: JsonObject, mayTake?: FieldSet | true): JsonObject {
    const claimed = leavesOf(wanted);
    const kept = this.#others.reduce((all, { fields }) => union(all, fields), union(claimed, GIVEN));
    const next = prune(overlay(current, wanted), this.#own.fields, kept) as JsonObject;
    const changed = changes(current, next);
    if (mayTake !== true) this.#refuseConflicts(subtract(changed, mayTake));
    this.#take(changed, next);
    this.#own.fields = subtract(claimed, GIVEN);
    return next;
  }

  /** Any other write takes the fields that it changes, without asking. */
  update(current: JsonObject, next: JsonObject): void {
    const changed = changes(current, next);
    this.#take(changed, next);
    this.#own.fields = union(presentIn(next, this.#own.fields), changed);
  }

  entries(): ManagedFieldsEntry[] {
    return this.#owners
      .filter(({ fields }) => fields)
      .map(({ writer, fields = {} }) => ({ ...writer, fieldsType: 'FieldsV1', fieldsV1: fields }));
  }

  #take(changed: FieldSet | undefined, next: JsonObject): void {
    for (const other of this.#others) other.fields = presentIn(next, subtract(other.fields, changed));
  }

  #refuseConflicts(changed: FieldSet | undefined): void {
    const causes = this.#others.flatMap(({ writer, fields }) =>
      pathsOf(intersect(fields, changed)).map((field) => ({
        reason: 'FieldManagerConflict',
        field,
        message: `belongs to "${writer.manager}"`,
      })),
    );
    if (causes.length === 0) return;
    const conflicts = causes.map(({ field, message }) => `${field} ${message}`);
    throw new TenderError('Conflict', `apply failed: ${conflicts.join('; ')}`, {
      next: 'Leave those fields out, or force the apply to take them over.',
      cause: { details: { causes } },
    });
  }
}

import { isDeepStrictEqual } from 'node:util';
import { TenderError } from '../host/errors.ts';
import type { ManagedFieldsEntry } from '../kinds/kind.ts';
import { changedPaths, fromFieldsV1, type Leaves, pathText, toFieldsV1 } from './field-paths.ts';

export type Writer = Omit<ManagedFieldsEntry, 'fieldsType' | 'fieldsV1'>;

interface Owner {
  writer: Writer;
  paths: Set<string>;
}

/** Who owns which field of an object, in the course of one write. */
export class FieldManagers {
  readonly #owners: Owner[];
  readonly #own: Owner;

  constructor(entries: ManagedFieldsEntry[], writer: Writer) {
    this.#owners = entries.map(({ fieldsV1, fieldsType: _, ...writer }) => ({
      writer,
      paths: fromFieldsV1(fieldsV1),
    }));
    const known = this.#owners.find((owner) => isDeepStrictEqual(owner.writer, writer));
    this.#own = known ?? { writer, paths: new Set() };
    if (!known) this.#owners.push(this.#own);
  }

  /** The fields after `wanted` is applied over `current`. */
  apply(current: Leaves, wanted: Leaves, force: boolean): Leaves {
    const others = this.#owners.filter((owner) => owner !== this.#own);
    const changed = changedPaths(current, wanted);
    const conflicts = others.flatMap(({ writer, paths }) =>
      changed
        .filter((path) => paths.has(path))
        .map((path) => `${pathText(path)} belongs to "${writer.manager}"`),
    );
    if (conflicts.length > 0 && !force) {
      throw new TenderError('Conflict', `apply failed: ${conflicts.join('; ')}`, {
        next: 'Leave those fields out, or force the apply to take them over.',
      });
    }
    const merged = new Map(current);
    for (const path of this.#own.paths) {
      if (!wanted.has(path) && !others.some(({ paths }) => paths.has(path))) merged.delete(path);
    }
    for (const [path, value] of wanted) merged.set(path, value);
    this.#take(changed);
    this.#own.paths = new Set(wanted.keys());
    return merged;
  }

  /** Any other write takes the fields that it changes, without asking. */
  update(current: Leaves, next: Leaves): void {
    this.#take(changedPaths(current, next));
    for (const { paths } of this.#owners) {
      for (const path of paths) if (current.has(path) && !next.has(path)) paths.delete(path);
    }
  }

  entries(): ManagedFieldsEntry[] {
    return this.#owners
      .filter(({ paths }) => paths.size > 0)
      .map(({ writer, paths }) => ({ ...writer, fieldsType: 'FieldsV1', fieldsV1: toFieldsV1(paths) }));
  }

  #take(changed: string[]): void {
    for (const path of changed) {
      for (const { paths } of this.#owners) paths.delete(path);
      this.#own.paths.add(path);
    }
  }
}

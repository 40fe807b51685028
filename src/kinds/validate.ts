import { isDeepStrictEqual } from 'node:util';
import { TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import type { Kind, Resource } from './kind.ts';

interface Problem {
  field: string;
  message: string;
}

/** Every write is validated, and a compiled schema does that several times faster. */
const compiled = new Map<Kind, z.ZodType>();

/** The object with its defaults filled in. Throws `Invalid`, naming each wrong field. */
export function validate<T extends Resource>(kind: Kind<T>, object: Resource, previous?: T): T {
  if (!compiled.has(kind)) compiled.set(kind, z.compile(kind.schema));
  const result = (compiled.get(kind) as z.ZodType<T>).safeParse(object);
  const problems = result.success
    ? frozenFields(kind, result.data, previous)
    : result.error.issues.flatMap(describe);
  if (result.success && problems.length === 0) return result.data;
  throw invalid(kind, String(object.metadata.name).slice(0, 253), problems.slice(0, 10));
}

/** kubectl shows the causes, and not the message. */
export function invalid({ kind }: Kind, name: string, causes: Problem[]): TenderError {
  const problems = causes.map(({ field, message }) => `${field}: ${message}`).join('; ');
  return new TenderError('Invalid', `${kind} "${name}" is invalid: ${problems}`, {
    cause: { details: { kind, name, causes } },
  });
}

function describe(issue: z.core.$ZodIssue): Problem[] {
  const field = fieldPath(issue.path);
  if (issue.code === 'invalid_key') return issue.issues.map(({ message }) => ({ field, message }));
  if (issue.code !== 'unrecognized_keys') return [{ field, message: issue.message }];
  return issue.keys.map((key) => ({ field: fieldPath([...issue.path, key]), message: 'unknown field' }));
}

/** As people read it: `spec.contracts[0].mem`. */
export function fieldPath(path: PropertyKey[]): string {
  return path
    .map((part, i) =>
      typeof part === 'number' ? `[${part}]` : `${i ? '.' : ''}${String(part).slice(0, 320)}`,
    )
    .join('');
}

/** An edit that no controller would act on is refused, so that it is not ignored in silence. */
function frozenFields({ mutable }: Kind, object: Resource, previous?: Resource): Problem[] {
  if (!mutable || !previous) return [];
  const [before, after] = [specOf(previous), specOf(object)];
  return Object.keys({ ...before, ...after })
    .filter((field) => !mutable.includes(field) && !isDeepStrictEqual(before[field], after[field]))
    .map((field) => ({ field: `spec.${field}`, message: 'cannot be changed after creation' }));
}

export function specOf(object: Resource): Record<string, unknown> {
  return (object as { spec?: Record<string, unknown> }).spec ?? {};
}

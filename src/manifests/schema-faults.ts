import * as z from '../host/zod.ts';
import type { Kind } from '../kinds/kind.ts';
import { fieldPath } from '../kinds/validate.ts';
import { nearest, suggestion } from './suggest.ts';

/** A fault that has not been given its line yet. */
export interface FieldFault {
  path: PropertyKey[];
  message: string;
  hint?: string;
}

/** What the server would add. */
export const SERVER_METADATA = {
  uid: '',
  resourceVersion: '',
  generation: 1,
  creationTimestamp: new Date(0).toISOString(),
};

const NOUNS: Record<string, string> = {
  string: 'text',
  number: 'a number',
  int: 'a whole number',
  boolean: 'true or false',
  array: 'a list',
  object: 'a mapping',
  record: 'a mapping',
};

/** What the kind's schema has against an object, in words for the person who wrote it. */
export function schemaFaults(kind: Kind, object: { metadata: object }): FieldFault[] {
  const whole = { ...object, metadata: { ...object.metadata, ...SERVER_METADATA } };
  const issues = kind.schema.safeParse(whole, { reportInput: true }).error?.issues ?? [];
  if (issues.length === 0) return [];
  const fields = fieldsOf(z.toJSONSchema(kind.schema, { io: 'input', unrepresentable: 'any' }));
  return issues.flatMap((issue) => explain(issue, fields));
}

function explain(issue: z.core.$ZodIssue, fields: Map<string, string[]>): FieldFault[] {
  const { path, input } = issue;
  switch (issue.code) {
    case 'unrecognized_keys':
      return issue.keys.map((key) => ({
        path: [...path, key],
        message: 'unknown field',
        hint: fieldHint(key, fieldPath(path).replace(/\[\d+\]/g, '[]'), fields),
      }));
    case 'invalid_value':
      return [
        {
          path,
          message: `${shown(input)} is not allowed`,
          hint: suggestion(
            typeof input === 'object' ? '' : String(input),
            issue.values.map(String),
            'values',
          ),
        },
      ];
    case 'invalid_type':
      if (input === undefined)
        return [{ path, message: 'is missing', hint: `Add "${String(path.at(-1))}:".` }];
      return [
        {
          path,
          message: `expected ${NOUNS[issue.expected] ?? issue.expected}, not ${shown(input)}`,
          hint: typeHint(issue.expected, input, path),
        },
      ];
    case 'invalid_key':
      return issue.issues.map(({ message }) => ({ path, message }));
    case 'too_small':
    case 'too_big': {
      const bound =
        issue.code === 'too_big'
          ? `at most ${issue.maximum}`
          : `${issue.inclusive ? 'at least' : 'more than'} ${issue.minimum}`;
      const unit = { string: ' characters', array: ' items' }[issue.origin as string];
      return [{ path, message: unit ? `must have ${bound}${unit}` : `must be ${bound}` }];
    }
    default:
      return [{ path, message: issue.message }];
  }
}

function fieldHint(key: string, parent: string, fields: Map<string, string[]>): string {
  const here = fields.get(parent) ?? [];
  const elsewhere = [...fields].find(
    ([path, names]) => !path.startsWith('metadata.') && names.includes(key),
  )?.[0];
  if (elsewhere === undefined || nearest(key, here)) return suggestion(key, here, 'fields here');
  return `It belongs ${elsewhere ? `under ${elsewhere}` : 'at the top level'}. Check the indentation.`;
}

function typeHint(expected: string, input: unknown, path: PropertyKey[]): string | undefined {
  if (expected === 'array') return 'Begin each item on a line of its own with "- ".';
  if (expected === 'string')
    return typeof input === 'object'
      ? 'For text of several lines, end this line with "|".'
      : 'Put quotes around it.';
  if (expected !== 'number' || typeof input !== 'string') return undefined;
  if (/^\d+$/.test(input)) return 'Take the quotes off.';
  return /Sec(onds)?/.test(String(path.at(-1))) ? 'Give it in seconds, such as 3600.' : undefined;
}

function shown(value: unknown): string {
  if (value === null) return 'nothing';
  if (typeof value === 'object') return Array.isArray(value) ? 'a list' : 'a mapping';
  // Long text may be a key or a script.
  return typeof value === 'string' ? (value.length > 40 ? 'this text' : `"${value}"`) : String(value);
}

/** The names that a person may write at each path, such as `spec.contracts[]`. */
function fieldsOf(
  schema: z.core.JSONSchema._JSONSchema | undefined,
  path = '',
  fields = new Map<string, string[]>(),
) {
  if (typeof schema !== 'object') return fields;
  const properties = Object.entries(schema.properties ?? {}).filter(([name]) =>
    path === 'metadata' ? !(name in SERVER_METADATA) : path !== '' || name !== 'status',
  );
  if (properties.length > 0)
    fields.set(path, [...(fields.get(path) ?? []), ...properties.map(([name]) => name)]);
  for (const [name, child] of properties) fieldsOf(child, path ? `${path}.${name}` : name, fields);
  for (const option of schema.anyOf ?? []) fieldsOf(option, path, fields);
  if (!Array.isArray(schema.items)) fieldsOf(schema.items, `${path}[]`, fields);
  return fields;
}

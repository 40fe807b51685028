import type * as z from 'zod';
import { shortHash } from '../../src/host/hash.ts';
import { anyOf, type Entry, entry, type Facts } from './snapshot.ts';

export type Schema = z.core.JSONSchema.JSONSchema;

const LIMITS = ['minimum', 'exclusiveMinimum', 'maximum', 'minLength', 'maxLength', 'minItems', 'maxItems'];

/** An entry for a JSON Schema or a CRD's, and one for each field below it. */
export function schemaEntries(name: string, schema: Schema, given: Facts = {}): Entry[] {
  const choices = choicesOf(schema);
  const own = entry(name, {
    takes: anyOf(choices.flatMap(typesOf)),
    ...given,
    default: JSON.stringify(schema.default),
    ...Object.assign({}, ...choices.map(limitsOf)),
  });
  return [own, ...choices.flatMap((choice) => childrenOf(name, choice))];
}

const choicesOf = (schema: Schema): Schema[] => schema.anyOf?.flatMap(choicesOf) ?? [schema];

function typesOf(schema: Schema): string[] {
  const words = schema.const === undefined ? schema.enum : [schema.const];
  if (words) return words.map((word) => JSON.stringify(word));
  if (schema['x-kubernetes-int-or-string']) return ['integer', 'string'];
  return [schema.type ?? 'unknown'].flat().flatMap((type) => (type === 'number' ? [type, 'integer'] : type));
}

function limitsOf(schema: Schema): Facts {
  const limits = LIMITS.flatMap((limit) => {
    const value = schema[limit] as number | undefined;
    return value === undefined || Math.abs(value) >= Number.MAX_SAFE_INTEGER ? [] : [[limit, value] as const];
  });
  return {
    ...Object.fromEntries(limits),
    ...(schema.format && { format: schema.format }),
    ...(schema.pattern && { pattern: shortHash(schema.pattern, 6) }),
    ...(schema['x-kubernetes-preserve-unknown-fields'] === true && schema.type && { open: true }),
  };
}

function childrenOf(name: string, schema: Schema): Entry[] {
  const rules = (schema['x-kubernetes-validations'] ?? []) as { fieldPath: string }[];
  const fields = Object.entries(schema.properties ?? {}).flatMap(([field, child]) =>
    schemaEntries(`${name}.${field}`, child as Schema, {
      required: schema.required?.includes(field),
      frozen: rules.some(({ fieldPath }) => fieldPath === `.${field}`),
    }),
  );
  const parts = { '[]': schema.items, '[key]': schema.propertyNames, '[value]': schema.additionalProperties };
  const inner = Object.entries(parts).flatMap(([step, part]) =>
    typeof part === 'object' ? schemaEntries(name + step, part as Schema) : [],
  );
  return [...fields, ...inner];
}

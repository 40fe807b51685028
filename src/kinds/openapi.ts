// A kind as Kubernetes describes one: for a CRD, and for the embedded API's discovery and OpenAPI.
import * as z from '../host/zod.ts';
import { type Kind, metadata, type Resource } from './kind.ts';
import { API_VERSION } from './names.ts';

type JsonSchema = z.core.JSONSchema.JSONSchema;

/** The part of OpenAPI v3 that Kubernetes calls structural. */
export interface Schema {
  type?: string;
  description?: string;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema;
  items?: Schema;
  [keyword: string]: unknown;
}

export interface PrinterColumn {
  name: string;
  type: string;
  jsonPath: string;
}

const ANYTHING = { 'x-kubernetes-preserve-unknown-fields': true };

/** As the embedded store merges them: each condition has one owner. */
const CONDITIONS = { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['type'] };

const SAME_IN_BOTH = [
  'description',
  'default',
  'enum',
  'required',
  'minLength',
  'maxLength',
  'minItems',
  'maxItems',
] as const;

/** A CRD's `spec.names`. `kubectl get tender` lists a category. */
export function namesOf({ apiVersion, kind, plural, shortNames }: Kind) {
  const categories = apiVersion === API_VERSION ? ['tender'] : [];
  return { kind, listKind: `${kind}List`, plural, singular: kind.toLowerCase(), shortNames, categories };
}

/** It lacks the checks that are written as code, so Kubernetes takes some objects that `validate` refuses. */
export function schemaOf(kind: Kind): Schema {
  const { properties, required, ...root } = structural(z.toJSONSchema(kind.schema, { io: 'input' }));
  const { spec, status } = properties ?? {};
  const conditions = status?.properties?.conditions;
  if (conditions) {
    Object.assign(conditions, CONDITIONS, {
      items: { ...conditions.items, 'x-kubernetes-map-type': 'atomic' },
    });
  }
  if (spec && kind.mutable) spec['x-kubernetes-validations'] = frozenRules(spec, kind.mutable);
  const own = (required as string[]).filter((field) => !['apiVersion', 'kind', 'metadata'].includes(field));
  return {
    ...root,
    description: kind.description,
    ...(own.length > 0 && { required: own }),
    properties: {
      ...properties,
      apiVersion: { type: 'string' },
      kind: { type: 'string' },
      metadata: { type: 'object' },
    },
  };
}

export function metadataSchema(): Schema {
  return structural(z.toJSONSchema(metadata.partial(), { io: 'input' }));
}

export function hasStatus({ schema }: Kind): boolean {
  return 'status' in (schema as unknown as z.ZodObject).shape;
}

/** A CRD can only show a field as it stands, so a column that is computed is left out. */
export function printerColumnsOf(kind: Kind): PrinterColumn[] {
  const root = schemaOf(kind);
  const columns = Object.entries(kind.columns).flatMap(([name, cell]) => {
    const path = fieldReturnedBy(cell) ?? [];
    const type = path.reduce<Schema | undefined>((schema, field) => schema?.properties?.[field], root)?.type;
    return type && type !== 'object' ? [{ name, type, jsonPath: `.${path.join('.')}` }] : [];
  });
  return [...columns, { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' }];
}

function structural(source: JsonSchema): Schema {
  const kept = SAME_IN_BOTH.flatMap((keyword) => (keyword in source ? [[keyword, source[keyword]]] : []));
  return {
    ...(source.anyOf ? union(source.anyOf) : typed(source)),
    ...(Object.fromEntries(kept) as Schema),
    ...(source.const !== undefined && { enum: [source.const] }),
  };
}

function typed(source: JsonSchema): Schema {
  const { type, properties, additionalProperties: others, format } = source;
  if (type === undefined) return { ...ANYTHING };
  if (Array.isArray(type)) return { 'x-kubernetes-int-or-string': true, ...patternOf(source) };
  if (type === 'string') return format === 'date-time' ? { type, format } : { type, ...patternOf(source) };
  if (type === 'array') return { type, items: structural(source.items as JsonSchema) };
  if (type !== 'object') return { type, ...boundsOf(source) };
  if (!properties) return { type, additionalProperties: structural(others as JsonSchema) };
  const fields = Object.entries(properties).map(([name, field]) => [name, structural(field as JsonSchema)]);
  return { type, properties: Object.fromEntries(fields) as Record<string, Schema>, ...(others && ANYTHING) };
}

/** A structural schema gives each field one type, and its choices may only constrain. */
function union(sources: JsonSchema[]): Schema {
  const choices = sources.map(structural);
  if (choices.every(({ type }) => type === 'string')) return { type: 'string' };
  if (!choices.every(({ properties }) => properties)) return { ...ANYTHING };
  return {
    type: 'object',
    properties: Object.fromEntries(choices.flatMap(({ properties = {} }) => Object.entries(properties))),
    oneOf: choices.map(({ required }) => ({ required })),
  };
}

/** Go's expressions have no lookaround, and count to 1,000. */
function patternOf({ pattern }: JsonSchema): Schema {
  if (!pattern || /\(\?<?[=!]/.test(pattern)) return {};
  return { pattern: pattern.replace(/\{(\d+),\d{4,}\}/g, '{$1,}') };
}

function boundsOf({ minimum, maximum, exclusiveMinimum }: JsonSchema): Schema {
  const isStated = (bound: unknown) => typeof bound === 'number' && Math.abs(bound) < Number.MAX_SAFE_INTEGER;
  return {
    ...(isStated(minimum) && { minimum }),
    ...(isStated(exclusiveMinimum) && { minimum: exclusiveMinimum, exclusiveMinimum: true }),
    ...(isStated(maximum) && { maximum }),
  };
}

function frozenRules({ properties = {} }: Schema, mutable: string[]) {
  return Object.keys(properties)
    .filter((field) => !mutable.includes(field))
    .map((field) => ({
      rule: `has(self.${field}) ? has(oldSelf.${field}) && self.${field} == oldSelf.${field} : !has(oldSelf.${field})`,
      fieldPath: `.${field}`,
      message: 'cannot be changed after creation',
    }));
}

/** Runs a cell on a stand-in that remembers the way to each of its fields. One that computes trips over it. */
function fieldReturnedBy(cell: Kind['columns'][string]): string[] | undefined {
  const paths = new Map<unknown, string[]>();
  function standIn(path: string[]): object {
    const field = new Proxy({}, { get: (_, name) => standIn([...path, String(name)]) });
    paths.set(field, path);
    return field;
  }
  try {
    return paths.get(cell(standIn([]) as Resource, 0));
  } catch {
    return undefined;
  }
}

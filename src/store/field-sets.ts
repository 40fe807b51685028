import { isDeepStrictEqual } from 'node:util';
import { isJsonObject } from './json.ts';

/**
 * Some fields of an object, as Kubernetes' FieldsV1 tree. Its keys are `f:name` for a field, `v:"x"` for a member of
 * a set and `k:{"uid":"x"}` for an item of a keyed list. A node is itself in the set if it is empty or has the key `.`.
 */
export interface FieldSet {
  [part: string]: FieldSet;
}

/** Undefined is the empty set. */
type Fields = FieldSet | undefined;

/** Where lists are merged item by item, and how those items are told apart. Any other list is one value. */
type Shape = { [part: string]: Shape | undefined } | ((item: unknown) => string);

const keyedBy = (field: string) => (item: unknown) =>
  `k:${JSON.stringify({ [field]: isJsonObject(item) ? item[field] : item })}`;

const ROOT: Shape = {
  'f:metadata': {
    'f:finalizers': (item) => `v:${JSON.stringify(item)}`,
    'f:ownerReferences': keyedBy('uid'),
  },
  'f:status': { 'f:conditions': keyedBy('type') },
};
const PLAIN: Shape = {};
const WHOLE: Shape = {};
const SELF = '.';

/** What an apply of `value` claims: its leaves, and the objects that it gives empty, but no empty keyed list. */
export function leavesOf(value: unknown, shape: Shape = ROOT): Fields {
  const parts = partsOf(value, shape);
  if (!parts) return {};
  const set: FieldSet = {};
  for (const [part, child] of parts) put(set, part, leavesOf(child, within(shape, part)));
  return node(parts.size === 0 && typeof shape !== 'function', set);
}

/** The fields that `after` adds or gives another value. */
export function changes(before: unknown, after: unknown, shape: Shape = ROOT): Fields {
  if (before === after || after === undefined) return undefined;
  const parts = partsOf(after, shape);
  if (!parts) return isDeepStrictEqual(before, after) ? undefined : {};
  const earlier = partsOf(before, shape);
  const set: FieldSet = {};
  for (const [part, child] of parts) put(set, part, changes(earlier?.get(part), child, within(shape, part)));
  return node(!earlier, set);
}

/** Those of `fields` that `value` has. */
export function presentIn(value: unknown, fields: Fields, shape: Shape = ROOT): Fields {
  if (!fields || value === undefined) return undefined;
  if (isEmpty(fields)) return fields;
  const [parts, set] = [partsOf(value, shape), {}];
  for (const part in fields)
    if (part !== SELF) put(set, part, presentIn(parts?.get(part), fields[part], within(shape, part)));
  return node(SELF in fields, set);
}

export function union(a: Fields, b: Fields): Fields {
  if (!a || !b) return a ?? b;
  const set = {};
  for (const part in { ...a, ...b }) if (part !== SELF) put(set, part, union(a[part], b[part]));
  return node(isMember(a) || isMember(b), set);
}

export function subtract(a: Fields, b: Fields): Fields {
  if (!a || !b) return a;
  const set = {};
  for (const part in a) if (part !== SELF) put(set, part, subtract(a[part], b[part]));
  return node(isMember(a) && !isMember(b), set);
}

export function intersect(a: Fields, b: Fields): Fields {
  return subtract(a, subtract(a, b));
}

/** `wanted` laid over `current`. */
export function overlay(current: unknown, wanted: unknown, shape: Shape = ROOT): unknown {
  const [parts, over] = [partsOf(current, shape), partsOf(wanted, shape)];
  if (!parts || !over) return wanted;
  for (const [part, child] of over) parts.set(part, overlay(parts.get(part), child, within(shape, part)));
  return assemble(parts, shape);
}

/** `value` less each branch that reaches into `dropped`, unless it reaches into `kept` too. */
export function prune(value: unknown, dropped: Fields, kept: Fields, shape: Shape = ROOT): unknown {
  if (!dropped) return value;
  if (!kept) return undefined;
  const parts = partsOf(value, shape);
  if (!parts) return value;
  for (const [part, child] of parts) {
    const rest = prune(child, dropped[part], kept[part], within(shape, part));
    if (rest === undefined) parts.delete(part);
    else parts.set(part, rest);
  }
  return assemble(parts, shape);
}

/** As kubectl shows them: `.spec.cpus`. */
export function pathsOf(fields: Fields, path = ''): string[] {
  if (!fields) return [];
  const below = Object.entries(fields)
    .filter(([part]) => part !== SELF)
    .flatMap(([part, child]) =>
      pathsOf(child, path + (part.startsWith('f:') ? `.${part.slice(2)}` : `[${part.slice(2)}]`)),
    );
  return isMember(fields) ? [path, ...below] : below;
}

export function isFieldSet(value: unknown): value is FieldSet {
  return (
    isJsonObject(value) &&
    Object.entries(value).every(([part, child]) => /^(\.$|[fvk]:)/.test(part) && isFieldSet(child))
  );
}

/** Undefined for a value that is owned whole. */
function partsOf(value: unknown, shape: Shape): Map<string, unknown> | undefined {
  if (typeof shape === 'function')
    return Array.isArray(value) ? new Map(value.map((item) => [shape(item), item])) : undefined;
  if (shape === WHOLE || !isJsonObject(value)) return undefined;
  const parts = new Map<string, unknown>();
  for (const field in value) if (value[field] !== undefined) parts.set(`f:${field}`, value[field]);
  return parts;
}

function assemble(parts: Map<string, unknown>, shape: Shape): unknown {
  if (typeof shape === 'function') return [...parts.values()];
  return Object.fromEntries([...parts].map(([part, child]) => [part.slice(2), child]));
}

function within(shape: Shape, part: string): Shape {
  return typeof shape === 'function' ? WHOLE : (shape[part] ?? PLAIN);
}

function node(member: boolean, children: FieldSet): Fields {
  if (isEmpty(children)) return member ? children : undefined;
  if (member) children[SELF] = {};
  return children;
}

function put(set: FieldSet, part: string, child: Fields): void {
  if (child) set[part] = child;
}

function isMember(set: FieldSet): boolean {
  return SELF in set || isEmpty(set);
}

function isEmpty(set: FieldSet): boolean {
  for (const _ in set) return false;
  return true;
}

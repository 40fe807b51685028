import { isDeepStrictEqual } from 'node:util';
import { isJsonObject, type JsonObject } from './json.ts';

/**
 * An object as its leaves, by path. The parts of a path are Kubernetes' FieldsV1 keys: `f:name` for a field,
 * `v:"x"` for a member of a set, `k:{"uid":"x"}` for an item of a keyed list. Other lists are leaves.
 */
export type Leaves = Map<string, unknown>;

/** Parts are JSON-escaped, so none holds this. */
const JOIN = '\n';

const ITEM_KEYS: Record<string, (item: unknown) => string> = {
  [`${JOIN}f:metadata${JOIN}f:finalizers`]: (item) => `v:${JSON.stringify(item)}`,
  [`${JOIN}f:metadata${JOIN}f:ownerReferences`]: keyedBy('uid'),
  [`${JOIN}f:status${JOIN}f:conditions`]: keyedBy('type'),
};

function keyedBy(field: string): (item: unknown) => string {
  return (item) => `k:${JSON.stringify({ [field]: isJsonObject(item) ? item[field] : item })}`;
}

export function flatten(value: unknown, path = '', leaves: Leaves = new Map()): Leaves {
  const keyOf = ITEM_KEYS[path];
  if (keyOf && Array.isArray(value)) {
    for (const item of value) leaves.set(path + JOIN + keyOf(item), item);
  } else if (isJsonObject(value) && (path === '' || Object.keys(value).length > 0)) {
    for (const [key, child] of Object.entries(value))
      flatten(child, `${path}${JOIN}f:${escape(key)}`, leaves);
  } else if (value !== undefined && value !== null) {
    leaves.set(path, value);
  }
  return leaves;
}

export function unflatten(leaves: Leaves): JsonObject {
  const build = (node: unknown): unknown => {
    if (!(node instanceof Map)) return node;
    const children = [...(node as Tree)];
    if (children.some(([part]) => !part.startsWith('f:'))) return children.map(([, item]) => item);
    return Object.fromEntries(children.map(([part, child]) => [unescape(part.slice(2)), build(child)]));
  };
  return build(treeOf(leaves)) as JsonObject;
}

export function toFieldsV1(paths: Iterable<string>): JsonObject {
  const root: JsonObject = {};
  for (const path of paths) {
    let node = root;
    for (const part of partsOf(path)) node = (node[part] ??= {}) as JsonObject;
  }
  return root;
}

export function fromFieldsV1(node: JsonObject, path = '', paths = new Set<string>()): Set<string> {
  const children = Object.entries(node);
  if (children.length === 0 && path) paths.add(path);
  for (const [part, child] of children) fromFieldsV1(child as JsonObject, path + JOIN + part, paths);
  return paths;
}

/** The paths whose values differ in `next`. An empty object changes nothing where there is an object already. */
export function changedPaths(current: Leaves, next: Leaves): string[] {
  const hasFields = (path: string) => [...current.keys()].some((other) => other.startsWith(path + JOIN));
  return [...next]
    .filter(([path, value]) => !isDeepStrictEqual(current.get(path), value))
    .filter(([path, value]) => !(isDeepStrictEqual(value, {}) && hasFields(path)))
    .map(([path]) => path);
}

/** As kubectl shows it: `.spec.cpus`. */
export function pathText(path: string): string {
  return partsOf(path)
    .map((part) => (part.startsWith('f:') ? `.${part.slice(2)}` : `[${part.slice(2)}]`))
    .join('');
}

type Tree = Map<string, unknown>;

function treeOf(leaves: Leaves): Tree {
  const root: Tree = new Map();
  for (const [path, value] of leaves) {
    const parts = partsOf(path);
    const last = parts.pop() as string;
    let node = root;
    for (const part of parts) {
      if (!(node.get(part) instanceof Map)) node.set(part, new Map());
      node = node.get(part) as Tree;
    }
    // An empty object only says that the field exists. It does not empty what others put there.
    if (!(isJsonObject(value) && node.get(last) instanceof Map)) node.set(last, value);
  }
  return root;
}

function partsOf(path: string): string[] {
  return path.split(JOIN).slice(1);
}

function escape(key: string): string {
  return /[\n\\"]/.test(key) ? JSON.stringify(key).slice(1, -1) : key;
}

function unescape(part: string): string {
  return part.includes('\\') ? (JSON.parse(`"${part}"`) as string) : part;
}

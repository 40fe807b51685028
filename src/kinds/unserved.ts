import type * as z from '../host/zod.ts';
import type { Kind } from './kind.ts';

type Path = (string | number)[];

/** The object less the fields that only other implementations serve, and where those were. */
export function withoutUnserved(kind: Kind, object: object): { served: object; dropped: Path[] } {
  if (!kind.unserved && !kind.partlyServed) return { served: object, dropped: [] };
  const unserved = kind.unserved ?? [];
  const partly = new Map(Object.entries(kind.partlyServed ?? {}));
  const fields = [...unserved, ...partly.keys()];
  const dropped: Path[] = [];

  function prune(value: unknown, path: Path, pattern: string): unknown {
    if (typeof value !== 'object' || value === null) return value;
    if (!fields.some((field) => field.startsWith(pattern))) return value;
    if (Array.isArray(value))
      return value.map((item, index) => prune(item, [...path, index], `${pattern}[]`));
    const kept = Object.entries(value).flatMap(([key, child]) => {
      const field = pattern ? `${pattern}.${key}` : key;
      const schema = partly.get(field);
      if (!schema && !unserved.includes(field)) return [[key, prune(child, [...path, key], field)]];
      const part = schema && servedPart(schema, child, [...path, key]);
      if (part) return [[key, part]];
      dropped.push([...path, key]);
      return [];
    });
    return Object.fromEntries(kept);
  }

  function servedPart(schema: z.ZodObject, value: unknown, path: Path): object | undefined {
    if (!schema.loose().safeParse(value).success) return undefined;
    const isKnown = ([key]: [string, unknown]) => Object.hasOwn(schema.shape, key);
    const entries = Object.entries(value as object);
    for (const entry of entries) if (!isKnown(entry)) dropped.push([...path, entry[0]]);
    return Object.fromEntries(entries.filter(isKnown));
  }

  return { served: prune(object, [], '') as object, dropped };
}

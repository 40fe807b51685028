import type { Kind } from './kind.ts';

type Path = (string | number)[];

/** The object less the fields that only other implementations serve, and where those were. */
export function withoutUnserved(kind: Kind, object: object): { served: object; dropped: Path[] } {
  const unserved = kind.unserved ?? [];
  const dropped: Path[] = [];

  function prune(value: unknown, path: Path, pattern: string): unknown {
    if (typeof value !== 'object' || value === null) return value;
    if (!unserved.some((field) => field.startsWith(pattern))) return value;
    if (Array.isArray(value))
      return value.map((item, index) => prune(item, [...path, index], `${pattern}[]`));
    const kept = Object.entries(value).flatMap(([key, child]) => {
      const field = pattern ? `${pattern}.${key}` : key;
      if (!unserved.includes(field)) return [[key, prune(child, [...path, key], field)]];
      dropped.push([...path, key]);
      return [];
    });
    return Object.fromEntries(kept);
  }

  return { served: prune(object, [], '') as object, dropped };
}

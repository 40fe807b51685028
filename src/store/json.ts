export type JsonObject = Record<string, unknown>;

export function isJsonObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A copy as storage would give it back: with no undefined fields. */
export function asStored<T>(value: T): T {
  return JSON.parse(JSON.stringify(value)) as T;
}

/** A copy with no field that is null or undefined. Nulls within lists stay. */
export function withoutNulls(object: JsonObject): JsonObject {
  const copy = { ...object };
  for (const field in copy) {
    const value = copy[field];
    if (value === null || value === undefined) delete copy[field];
    else if (typeof value === 'object')
      copy[field] = isJsonObject(value) ? withoutNulls(value) : asStored(value);
  }
  return copy;
}

/** RFC 7386. */
export function mergePatch(target: unknown, patch: unknown): unknown {
  if (!isJsonObject(patch)) return patch;
  const merged = new Map(Object.entries(isJsonObject(target) ? target : {}));
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) merged.delete(key);
    else if (value !== undefined) merged.set(key, mergePatch(merged.get(key), value));
  }
  return Object.fromEntries(merged);
}

import type * as z from '../host/zod.ts';

/** For `.check()` on a list in which one field identifies an item. */
export function uniqueBy<Field extends string>(field: Field): z.core.CheckFn<Record<Field, string>[]> {
  return ({ value: items, issues }) => {
    const seen = new Set<string>();
    for (const [index, { [field]: input }] of items.entries()) {
      const message = `"${input}" is in this list already: each ${field} may appear once`;
      if (seen.has(input)) issues.push({ code: 'custom', input, path: [index, field], message });
      seen.add(input);
    }
  };
}

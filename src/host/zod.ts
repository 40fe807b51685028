// zod, with one mend. It runs `min` and `max` even on a value of the wrong type, if that has a `length`,
// and so throws a TypeError on JSON such as {"length": {"toString": 1}}.
import * as zod from 'zod';

export * from 'zod';

const typeFirst = new zod.core.$ZodCheck({
  check: 'type_first',
  when: ({ value, issues }) => issues.length > 0 && typeof value === 'object' && !Array.isArray(value),
}) as zod.core.$ZodCheck<unknown>;
typeFirst._zod.check = (payload) => {
  if (payload.value && 'length' in (payload.value as object)) payload.aborted = true;
};

const mended = <Make extends (...args: never[]) => zod.ZodType>(make: Make) =>
  ((...args) => make(...args).check(typeFirst)) as Make;

export const array = mended(zod.array);
export const base64 = mended(zod.base64);
export const string = mended(zod.string);
export const url = mended(zod.url);

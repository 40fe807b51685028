import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FieldManagers } from './field-managers.ts';

const name = fc.oneof(
  fc.constantFrom('__proto__', 'constructor', '', '\n', '\\n', '"', 'f:a', 'v:1', '.'),
  fc.string(),
);
const objectOf = (value) => fc.array(fc.tuple(name, value), { maxLength: 4 }).map(Object.fromEntries);
const leaf = fc.oneof(fc.integer(), fc.string(), fc.boolean(), fc.array(fc.integer()));
const object = objectOf(fc.oneof(leaf, objectOf(fc.oneof(leaf, objectOf(leaf)))));
const options = { seed: 1, numRuns: 200 };

function apply({ value, entries }, manager, wanted) {
  const managers = new FieldManagers(entries, { manager, operation: 'Apply', apiVersion: 'v1' });
  const merged = managers.apply(value, wanted);
  return { value: merged, entries: JSON.parse(JSON.stringify(managers.entries())) };
}
const nothing = { value: {}, entries: [] };

test('an object comes through an apply over itself, whatever its keys', () => {
  fc.assert(
    fc.property(object, (value) => {
      expect(JSON.stringify(apply(apply(nothing, 'a', value), 'a', value).value)).toBe(JSON.stringify(value));
    }),
    options,
  );
});

test("a sole manager's last apply is the whole object", () => {
  fc.assert(
    fc.property(object, object, (first, second) => {
      expect(apply(apply(nothing, 'a', first), 'a', second).value).toEqual(second);
    }),
    options,
  );
});

test('managers who agree do not conflict, and the fields stay until both have left', () => {
  fc.assert(
    fc.property(object, (value) => {
      const shared = apply(apply(apply(nothing, 'a', value), 'b', value), 'a', {});
      expect(shared.value).toEqual(value);
      expect(apply(shared, 'b', {})).toEqual(nothing);
    }),
    options,
  );
});

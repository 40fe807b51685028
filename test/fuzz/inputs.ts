// Valid samples, and the ways in which they are damaged.
import fc from 'fast-check';

type Samples<T> = readonly T[] | fc.Arbitrary<T>;

const oneOf = <T>(samples: Samples<T>) =>
  samples instanceof fc.Arbitrary ? samples : fc.constantFrom(...samples);

const KEYS = ['__proto__', 'constructor', 'toString', 'length', '$type', '$link', '$bytes', '', '0'];
const WORDS = [
  ...KEYS,
  ...'\0\n\r\t \u001b\u007f\u0085\u00a0\u2028\u202e\ufeff\u0130\u212a\u0663\u{1f4a9}\ud800',
  ...'[]{}()<>"\'`\\/,.:;=+-*&!?#%@~|$',
  ...'.. 1e999 -1 00 4294967296 9007199254740993 null <<: --- *a &a !!binary %00'.split(' '),
  '9'.repeat(400),
];
const LENGTHS = ['00000000', '7fffffff', '80000000', 'ffffffff', 'ffffffffffffffffff7f', '9b', 'bf', '81'];
const PIECES = [...WORDS.map((word) => Buffer.from(word)), ...LENGTHS.map((hex) => Buffer.from(hex, 'hex'))];

const place = fc.noBias(fc.nat(9999));
const edit = fc.record({
  how: fc.constantFrom('insert', 'overwrite', 'flip', 'drop', 'cut', 'splice', 'repeat', 'flood'),
  at: place,
  from: place,
  span: fc.integer({ min: 1, max: 12 }),
  piece: fc.noBias(fc.constantFrom(...PIECES)),
  // Of the greatest length. Long runs are what show deep nesting and quadratic time.
  share: fc.oneof({ arbitrary: fc.constant(0.001), weight: 15 }, fc.constant(0.05), fc.constant(1)),
});
type Edit = typeof edit extends fc.Arbitrary<infer T> ? T : never;

function edited(bytes: Buffer, { how, span, piece, share, ...places }: Edit, most: number): Buffer {
  const [at, from] = [places.at % (bytes.length + 1), places.from % (bytes.length + 1)];
  const put = (middle: Buffer, over = 0) =>
    Buffer.concat([bytes.subarray(0, at), middle, bytes.subarray(at + over)]);
  const run = (unit: Buffer) =>
    unit.length > 0 ? Buffer.alloc(Math.ceil((most * share) / unit.length) * unit.length, unit) : unit;
  const edits = {
    insert: () => put(piece),
    overwrite: () => put(piece, piece.length),
    flip: () => put(Buffer.of((bytes[at] ?? 0) ^ (1 << (span % 8))), 1),
    drop: () => put(Buffer.alloc(0), span),
    cut: () => bytes.subarray(0, at),
    splice: () => put(bytes.subarray(from, from + span * 4)),
    repeat: () => put(run(bytes.subarray(at, at + span))),
    flood: () => put(run(piece)),
  };
  return edits[how]();
}

/** A sample with up to three edits, each of which adds up to `most` bytes. Some are left whole. */
export function damagedBytes(samples: Samples<Buffer>, most = 100_000): fc.Arbitrary<Buffer> {
  return fc
    .tuple(oneOf(samples), fc.array(edit, { maxLength: 3 }))
    .map(([sample, edits]) => edits.reduce((bytes, each) => edited(bytes, each, most), sample));
}

export function damagedText(samples: Samples<string>, most?: number): fc.Arbitrary<string> {
  const bytes = oneOf(samples).map((text) => Buffer.from(text));
  return damagedBytes(bytes, most).map(String);
}

export const word = fc.oneof(fc.constantFrom(...WORDS), fc.string({ unit: 'grapheme', maxLength: 8 }));

const key = fc.constantFrom('a', 'b', 'a/b', 'm~n', ...KEYS);

/** Small, and with few keys, so that two values overlap. */
export const json = fc.letrec<{ value: unknown }>((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, true, false, 0, 1, -1, 0.5, 2 ** 53, 1e300, 'a', ''),
    fc.constantFrom(...WORDS.filter((each) => each !== '\ud800')),
    fc.array(tie('value'), { maxLength: 3 }),
    fc.array(fc.tuple(key, tie('value')), { maxLength: 3 }).map(Object.fromEntries),
  ),
})).value;

export const jsonObject = fc
  .array(fc.tuple(key, json), { maxLength: 4 })
  .map((entries): Record<string, unknown> => Object.fromEntries(entries));

/** The keys that lead to each part of a value, the whole included. */
export function pathsIn(value: unknown): string[][] {
  const parts = typeof value === 'object' && value !== null ? Object.entries(value) : [];
  return [[], ...parts.flatMap(([name, part]) => pathsIn(part).map((path) => [name, ...path]))];
}

function replaced(value: unknown, [name, ...rest]: string[], change: (old: unknown) => unknown): unknown {
  if (name === undefined) return change(value);
  const entries = Object.entries(value as object)
    .map(([each, part]) => [each, each === name ? replaced(part, rest, change) : part] as const)
    .filter(([, part]) => part !== undefined);
  return Array.isArray(value) ? entries.map(([, part]) => part) : Object.fromEntries(entries);
}

/** A sample with up to two of its parts replaced, removed or given another field. */
export function damagedValue(samples: Samples<unknown>): fc.Arbitrary<unknown> {
  const change = fc.oneof(
    fc.record({ at: place, put: fc.option(json, { nil: undefined }) }),
    fc.record({ at: place, put: fc.option(json, { nil: undefined, freq: 2 }), field: key }),
  );
  return fc.tuple(oneOf(samples), fc.array(change, { maxLength: 2 })).map(([sample, changes]) =>
    changes.reduce((value, each) => {
      const paths = pathsIn(value);
      const withField = (old: unknown, field: string) => ({
        ...(typeof old === 'object' && old),
        // A neighbour's value is likely to pass a schema.
        [field]: each.put ?? Object.values(old ?? {})[0] ?? null,
      });
      const change = (old: unknown) => ('field' in each ? withField(old, each.field) : each.put);
      return replaced(value, paths[each.at % paths.length] ?? [], change) ?? null;
    }, sample),
  );
}

/** JSON, which is YAML too, damaged in its shape or in its text. */
export function damagedJson(samples: readonly unknown[], most?: number): fc.Arbitrary<string> {
  const texts = samples.map((sample) => JSON.stringify(sample));
  return fc.oneof(
    damagedValue(samples).map((value) => JSON.stringify(value)),
    damagedText(texts, most),
  );
}

export const bytes = (maxLength: number, minLength = 0): fc.Arbitrary<Buffer> =>
  fc.uint8Array({ minLength, maxLength, size: 'max' }).map((array) => Buffer.from(array));

/** Where a stream is cut into chunks. */
export const cuts = fc.array(place, { minLength: 1, maxLength: 12 });

export function chunked(whole: Buffer, at: number[]): Buffer[] {
  const ends = [...at.map((cut) => cut % (whole.length + 1)).toSorted((a, b) => a - b), whole.length];
  return ends.map((end, index) => whole.subarray(ends[index - 1] ?? 0, end)).filter(({ length }) => length);
}

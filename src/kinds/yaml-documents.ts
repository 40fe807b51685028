import {
  Composer,
  type CST,
  isAlias,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type ParsedNode,
  Parser,
  type YAMLError,
  type YAMLMap,
} from 'yaml';
import { ManifestError } from './manifest-fault.ts';

export const MAX_BYTES = 4 * 2 ** 20;
const MAX_DEPTH = 50;
/** Far more than any real manifest has, and few enough to parse in a moment. */
const MAX_TOKENS = 500_000;

const HINTS: Partial<Record<YAMLError['code'], string>> = {
  TAB_AS_INDENT: 'Indent with spaces.',
  BLOCK_AS_IMPLICIT_KEY: 'Check the indentation here, and put quotes around a value that has ": " in it.',
  TAG_RESOLVE_FAILED: 'Put quotes around a value that begins with "!".',
};

/** What copying from a page or an editor leaves behind. The parser stumbles somewhere else, and names something else. */
const STRAYS: [RegExp, string, string][] = [
  [/^```/m, 'this is a Markdown code fence', 'Remove the lines with backticks.'],
  [/^[ \t]*\/[/*]/m, 'neither YAML nor JSON has this kind of comment', 'Remove it, or begin it with "#".'],
  [/(^[ -]*|:)\u00A0/m, 'this line has a no-break space', 'Type its spaces again.'],
];

/** A value, with the places that it and its parts were written in. */
export interface Located {
  value: unknown;
  /** `file:line`. */
  place: string;
  parts?: Map<string | number, Located>;
  /** About how many bytes it would take, and how deep it would nest, with every alias written out. */
  size: number;
  depth: number;
}

/** The place of the value at `path`, or of the nearest thing around it that exists. */
export function placeOf(root: Located, path: PropertyKey[]): string {
  const [first, ...rest] = path;
  const part = root.parts?.get(first as string | number);
  return part ? placeOf(part, rest) : root.place;
}

/** The documents of a YAML or JSON text that are not empty. A field with no value is left out, as in Kubernetes. */
export function parseDocuments(file: string, text: string): Located[] {
  const lines = new LineCounter();
  const placeAt = (offset: number) => `${file}:${lines.linePos(offset).line}`;
  // Files that were joined keep their marks.
  const source = text.replace(/\r\n?/g, '\n').replace(/^\uFEFF/gm, '');
  if (source.includes('\0')) refuse(`${file}:1`, 'this is not text in UTF-8', 'Save it as UTF-8.');
  // The library's own search for repeated keys takes quadratic time.
  const composer = new Composer({ schema: 'core', merge: false, uniqueKeys: false, resolveKnownTags: false });
  const documents: Located[] = [];
  let room = 2 * MAX_BYTES;
  for (const { errors, warnings, contents } of composer.compose(tokensOf(source, lines, placeAt), true)) {
    const error = errors[0] ?? warnings.find(({ code }) => code === 'TAG_RESOLVE_FAILED');
    if (error) {
      for (const [pattern, message, hint] of STRAYS) {
        const offset = source.search(pattern);
        if (offset >= 0 && Math.abs(lines.linePos(offset).line - lines.linePos(error.pos[0]).line) <= 1)
          refuse(placeAt(offset), message, hint);
      }
      const hint = HINTS[error.code] ?? 'Check the indentation, quotes and brackets here and just above.';
      refuse(placeAt(error.pos[0]), `not valid YAML: ${error.message.slice(0, 200)}`, hint);
    }
    const document = contents && new Locator(placeAt, room).locate(contents);
    room -= document?.size ?? 0;
    if (document && document.value !== null) documents.push(document);
  }
  return documents;
}

/** Stops at the first token that goes too far, before anything recurses over it. */
function* tokensOf(
  source: string,
  lines: LineCounter,
  placeAt: (offset: number) => string,
): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let count = 0;
  for (const lexeme of new Lexer().lex(source)) {
    yield* parser.next(lexeme);
    if (parser.stack.length > MAX_DEPTH) refuseDepth(placeAt(parser.offset));
    if (++count > MAX_TOKENS)
      refuse(placeAt(parser.offset), 'the file has too many values', 'Split it into several.');
  }
  yield* parser.end();
}

/** Resolves the aliases and merge keys of one document. An alias shares its value, so a bomb is measured and never built. */
class Locator {
  readonly #anchors = new Map<string, Located>();
  readonly #placeAt: (offset: number) => string;
  readonly #room: number;

  constructor(placeAt: (offset: number) => string, room: number) {
    this.#placeAt = placeAt;
    this.#room = room;
  }

  locate(node: ParsedNode): Located {
    const place = this.#placeAt(node.range[0]);
    if (isAlias(node)) {
      const hint = 'An anchor must be complete before its alias, in the same document.';
      return this.#anchors.get(node.source) ?? refuse(place, `there is no anchor &${node.source}`, hint);
    }
    const located = isScalar(node)
      ? { value: node.value, place, size: node.source.length + 4, depth: 0 }
      : isSeq(node)
        ? this.#collection(place, new Map(node.items.map((item, index) => [index, this.locate(item)])), true)
        : this.#collection(place, this.#fields(node), false);
    if (node.anchor) this.#anchors.set(node.anchor, located);
    return located;
  }

  #fields({ items }: YAMLMap.Parsed): Map<string, Located> {
    const [merged, own] = [new Map<string, Located>(), new Map<string, Located>()];
    for (const { key, value } of items) {
      const place = this.#placeAt(key.range[0]);
      if (!isScalar(key))
        refuse(
          place,
          'a key must be a word',
          'If this is a template, render it first. Otherwise put quotes around the value.',
        );
      const part = value ? this.locate(value) : { value: null, place, size: 0, depth: 0 };
      if (key.source === '<<' && key.type === 'PLAIN') {
        for (const [name, field] of mergedFields(part, place)) if (!merged.has(name)) merged.set(name, field);
        continue;
      }
      const earlier = own.get(key.source);
      if (earlier)
        refuse(
          place,
          `"${key.source}" is given at ${earlier.place} already`,
          'Remove one, or put "---" between two objects.',
        );
      own.set(key.source, { ...part, place, size: part.size + key.source.length });
    }
    return new Map([...merged, ...own].filter(([, { value }]) => value !== null));
  }

  #collection(place: string, parts: Map<string | number, Located>, isList: boolean): Located {
    let [size, depth] = [4, 1];
    for (const part of parts.values()) [size, depth] = [size + part.size, Math.max(depth, part.depth + 1)];
    if (size > this.#room)
      refuse(place, 'aliases expand to far more than a manifest may hold', 'Use fewer aliases of aliases.');
    if (depth > MAX_DEPTH) refuseDepth(place);
    const entries = [...parts].map(([key, { value }]) => [key, value] as const);
    return {
      value: isList ? entries.map(([, value]) => value) : Object.fromEntries(entries),
      place,
      parts,
      size,
      depth,
    };
  }
}

function mergedFields(source: Located, place: string): [string, Located][] {
  const maps = Array.isArray(source.value) ? [...(source.parts?.values() ?? [])] : [source];
  return maps.flatMap(({ value, parts }) =>
    parts && !Array.isArray(value)
      ? ([...parts] as [string, Located][])
      : refuse(place, 'only mappings can be merged', 'Write "<<: *name" or "<<: [*a, *b]".'),
  );
}

function refuseDepth(place: string): never {
  refuse(
    place,
    `this nests over ${MAX_DEPTH} levels deep`,
    'No kind has fields that deep. Check the brackets.',
  );
}

function refuse(place: string, message: string, hint: string): never {
  throw new ManifestError([{ place, message, hint }]);
}

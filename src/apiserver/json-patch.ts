import { isDeepStrictEqual } from 'node:util';
import { TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import { isJsonObject } from '../store/json.ts';
import { MAX_BODY_BYTES } from './body.ts';

/** The limit is Kubernetes' own. */
export const jsonPatchBody = z
  .array(
    z.object({
      op: z.string(),
      path: z.string(),
      from: z.string().optional(),
      value: z.unknown().optional(),
    }),
  )
  .max(10_000);
type Operation = z.output<typeof jsonPatchBody>[number];

/** RFC 6902. Throws `Invalid` at the first operation that fails. */
export function jsonPatch(target: object, operations: Operation[]): unknown {
  // With a holder, the document itself has a parent like any other value.
  const holder = structuredClone({ document: target });
  let copied = 0;
  for (const [index, { op, path, from, value }] of operations.entries()) {
    const at = (pointer?: string) => placeOf(holder, pointer);
    try {
      if (op === 'add') at(path).add(structuredClone(value));
      else if (op === 'remove') at(path).remove();
      else if (op === 'replace') at(path).replace(structuredClone(value));
      else if (op === 'move') {
        const moved = at(from).remove();
        at(path).add(moved);
      } else if (op === 'copy') {
        const text = JSON.stringify(at(from).get());
        if ((copied += text.length) > MAX_BODY_BYTES) throw new Error('the patch copies over 3 MiB');
        at(path).add(JSON.parse(text));
      } else if (op !== 'test') throw new Error('there is no such operation');
      else if (!isDeepStrictEqual(at(path).peek() ?? null, value)) throw new Error('the value there differs');
    } catch (error) {
      const which = `operation ${index + 1} of the patch (${op} ${path})`.slice(0, 400);
      throw new TenderError('Invalid', `${which} failed: ${(error as Error).message}`);
    }
  }
  return holder.document;
}

/** Where a JSON pointer leads. Its parent has to exist. */
function placeOf(holder: object, pointer: string | undefined) {
  if (pointer === undefined || !/^(\/|$)/.test(pointer)) throw new Error('a path begins with "/"');
  const parts = `document${pointer}`
    .split('/')
    .map((part) => part.replaceAll('~1', '/').replaceAll('~0', '~'));
  const key = parts.pop() as string;
  const parent = parts.reduce(childOf, holder);
  const peek = () => childOf(parent, key);
  function get(): unknown {
    if (peek() === undefined) throw new Error('there is nothing at that path');
    return peek();
  }
  function remove(): unknown {
    const value = get();
    if (Array.isArray(parent)) parent.splice(Number(key), 1);
    else Reflect.deleteProperty(parent as object, key);
    return value;
  }
  function add(value: unknown): void {
    if (value === undefined) throw new Error('it has no value');
    if (isJsonObject(parent)) {
      // An assignment would take `__proto__` for the prototype.
      Object.defineProperty(parent, key, { value, enumerable: true, writable: true, configurable: true });
    } else if (
      Array.isArray(parent) &&
      (key === '-' || (/^\d+$/.test(key) && Number(key) <= parent.length))
    ) {
      parent.splice(key === '-' ? parent.length : Number(key), 0, value);
    } else throw new Error('nothing can be put at that path');
  }
  function replace(value: unknown): void {
    // As in Kubernetes, a field that is missing from an object is added.
    if (!isJsonObject(parent)) remove();
    add(value);
  }
  return { peek, get, remove, add, replace };
}

function childOf(parent: unknown, key: string): unknown {
  if (Array.isArray(parent)) return /^\d+$/.test(key) ? parent[Number(key)] : undefined;
  return isJsonObject(parent) && Object.hasOwn(parent, key) ? parent[key] : undefined;
}

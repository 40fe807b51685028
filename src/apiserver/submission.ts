import { randomInt } from 'node:crypto';
import type { Context } from 'hono';
import { TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import type { Resource } from '../kinds/kind.ts';
import { withoutUnserved } from '../kinds/unserved.ts';
import { fieldPath } from '../kinds/validate.ts';
import { mediaTypeOf, readBody } from './body.ts';
import type { Target } from './target.ts';

/** The store checks all the rest. */
export const submission = z.looseObject({
  metadata: z.looseObject({
    name: z.string().optional(),
    generateName: z.string().optional(),
    namespace: z.string().optional(),
  }),
});
type Submission = z.output<typeof submission>;

/** Kubernetes' own, which spell no words. */
const SUFFIX_LETTERS = 'bcdfghjklmnpqrstvwxz2456789';

/** The object in a request's body, ready for the store. */
export async function readObject(c: Context, target: Target): Promise<Resource> {
  if (mediaTypeOf(c) !== 'application/vnd.kubernetes.protobuf')
    return admit(c, target, await readBody(c, submission));
  if (target.kind.kind !== 'Namespace') throw new TenderError('UnsupportedMediaType', 'send JSON or YAML');
  const { decodeMetadata } = await import('./protobuf.ts');
  return admit(c, target, { metadata: decodeMetadata(Buffer.from(await c.req.arrayBuffer())) });
}

/** Makes sure that the object is the one which the path names, and drops what only other implementations serve. */
export function admit(c: Context, target: Target, body: Submission): Resource {
  const { metadata } = body;
  const { kind, namespace, name: named } = target;
  const name = metadata.name || named || generated(metadata.generateName);
  if ((namespace && (metadata.namespace || namespace) !== namespace) || (named && name !== named))
    throw new TenderError('BadRequest', "the object's name or namespace differs from the one in the path");
  Object.assign(metadata, { name, namespace });
  const { served, dropped } = withoutUnserved(kind, body);
  if (dropped.length > 0) {
    const fields = dropped.slice(0, 10).map(fieldPath).join(', ');
    c.header('Warning', `299 - "not served by Tender, and ignored: ${fields.replace(/[^ -~]|["\\]/g, '?')}"`);
  }
  return served as Resource;
}

function generated(prefix: string | undefined): string {
  if (!prefix) return '';
  const suffix = Array.from({ length: 5 }, () => SUFFIX_LETTERS[randomInt(SUFFIX_LETTERS.length)]);
  return prefix.slice(0, 58) + suffix.join('');
}

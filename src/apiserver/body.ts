import type { Context } from 'hono';
import { messageOf, TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import { ManifestError } from '../kinds/manifest-fault.ts';

/** Kubernetes' own limit. */
export const MAX_BODY_BYTES = 3 * 2 ** 20;
const MAX_DEPTH = 64;

/** The request's body, checked against `schema`. It is JSON, unless its type says that it may be YAML. */
export async function readBody<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  const text = await c.req.text();
  let body: unknown;
  try {
    body = parseJson(text);
  } catch (error) {
    if (!mediaTypeOf(c).endsWith('yaml')) throw error;
    body = await parseYaml(text);
  }
  return checkBody(body, schema);
}

/** For callers other than the home's owner: reading YAML holds up the whole daemon. */
export async function readJson<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  return checkBody(parseJson(await c.req.text()), schema);
}

export function checkBody<T>(body: unknown, schema: z.ZodType<T>): T {
  if (isDeeperThan(MAX_DEPTH, body))
    throw new TenderError('BadRequest', `the body nests over ${MAX_DEPTH} levels deep`);
  const result = schema.safeParse(body);
  if (!result.success)
    throw new TenderError('BadRequest', z.prettifyError(result.error).replace(/\s+/g, ' '));
  return result.data;
}

export function mediaTypeOf(c: Context): string {
  return c.req.header('content-type')?.split(';')[0]?.trim() ?? '';
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new TenderError('BadRequest', `the body is not JSON: ${messageOf(error)}`);
  }
}

async function parseYaml(text: string): Promise<unknown> {
  const { parseDocuments } = await import('../kinds/yaml-documents.ts');
  try {
    const [first, second] = parseDocuments('body', text);
    if (second) throw new TenderError('BadRequest', 'the body holds more than one object');
    return first?.value;
  } catch (error) {
    throw error instanceof ManifestError ? new TenderError('BadRequest', error.lines[0] ?? '') : error;
  }
}

function isDeeperThan(depth: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return depth === 0 || Object.values(value).some((child) => isDeeperThan(depth - 1, child));
}

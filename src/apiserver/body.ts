import type { Context } from 'hono';
import * as z from 'zod';
import { messageOf, TenderError } from '../host/errors.ts';

/** Kubernetes' own limit. */
export const MAX_BODY_BYTES = 3 * 2 ** 20;
const MAX_DEPTH = 64;

/** The request's JSON body, checked against `schema`. */
export async function readBody<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  let body: unknown;
  try {
    body = JSON.parse(await c.req.text());
  } catch (error) {
    throw new TenderError('BadRequest', `the body is not JSON: ${messageOf(error)}`);
  }
  if (isDeeperThan(MAX_DEPTH, body))
    throw new TenderError('BadRequest', `the body nests over ${MAX_DEPTH} levels deep`);
  const result = schema.safeParse(body);
  if (!result.success)
    throw new TenderError('BadRequest', z.prettifyError(result.error).replace(/\s+/g, ' '));
  return result.data;
}

function isDeeperThan(depth: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return depth === 0 || Object.values(value).some((child) => isDeeperThan(depth - 1, child));
}

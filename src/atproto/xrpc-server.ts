import { type Context, Hono } from 'hono';
import { hasReason, Outage } from '../host/errors.ts';
import type { Log } from '../host/log.ts';
import type * as z from '../host/zod.ts';
import { MAX_BODY_BYTES } from '../net/http.ts';
import { limitBody } from '../net/limit-body.ts';
import { parseJson } from './json.ts';
import { firstIssue, invalidRequest, XrpcError } from './xrpc.ts';

/**
 * An app that caps request bodies and answers every failure in XRPC's shape.
 *
 *     const app = xrpcApp(log);
 *     app.post('/xrpc/com.example.greet', async (c) => c.json({ hello: (await readBody(c, Greeting)).name }));
 */
export function xrpcApp(log: Log): Hono {
  return new Hono()
    .post('*', limitBody(MAX_BODY_BYTES, tooLarge))
    .notFound((c) =>
      c.req.path.startsWith('/xrpc/')
        ? new XrpcError(501, 'MethodNotImplemented', 'this server has no such method').response()
        : new XrpcError(404, 'NotFound', 'nothing is served at this path').response(),
    )
    .onError((error, c) => {
      if (error instanceof XrpcError) return error.response();
      if (hasReason(error, 'InvalidRecord')) return invalidRequest(error.message).response();
      if (error instanceof Outage)
        return new XrpcError(503, 'NotReady', 'the server is waiting for its vault').response();
      log.error({ err: error, path: c.req.path }, 'request failed');
      return new XrpcError(500, 'InternalError', 'the request could not be served').response();
    });
}

function tooLarge(): Response {
  return new XrpcError(413, 'PayloadTooLarge', `the body is over ${MAX_BODY_BYTES} bytes`).response();
}

/** The request's JSON body. Throws 400 `InvalidRequest`. */
export async function readBody<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  const value = parseJson(await c.req.text());
  if (value === undefined) throw invalidRequest('the body is not JSON, or is nested too deeply');
  return parseInput(schema, value);
}

/** The request's query parameters. Throws 400 `InvalidRequest`. */
export function readParams<T>(c: Context, schema: z.ZodType<T>): T {
  return parseInput(schema, c.req.query());
}

function parseInput<T>(schema: z.ZodType<T>, input: unknown): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  throw invalidRequest(firstIssue(result.error));
}

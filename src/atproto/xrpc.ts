import { type Context, Hono } from 'hono';
import { hasReason, Outage, TenderError } from '../host/errors.ts';
import type { Log } from '../host/log.ts';
import { peerText } from '../host/printable.ts';
import * as z from '../host/zod.ts';
import { type Http, type HttpReply, MAX_BODY_BYTES } from '../net/http.ts';
import { limitBody } from '../net/limit-body.ts';
import { parseJson } from './json.ts';

const MAX_MESSAGE = 300;

/** A refusal, ours or a peer's. `reason` is the XRPC error name, such as `RecordNotFound`. */
export class XrpcError extends TenderError {
  override name = 'XrpcError';
  readonly status: number;

  constructor(status: number, reason: string, message: string, options?: { next?: string; cause?: unknown }) {
    super(reason, message, options);
    this.status = status;
  }

  response(): Response {
    return new Response(JSON.stringify({ error: this.reason, message: this.message }), {
      status: this.status,
      headers: { 'content-type': 'application/json' },
    });
  }
}

export function invalidRequest(message: string): XrpcError {
  return new XrpcError(400, 'InvalidRequest', message);
}

/** Whether a server wants another token than the one that it was sent. */
export function isStaleToken(error: unknown): boolean {
  return (
    error instanceof XrpcError && (error.status === 401 || hasReason(error, 'ExpiredToken', 'InvalidToken'))
  );
}

export interface CallOptions {
  token?: string;
  timeoutMs?: number;
  maxBytes?: number;
}

export type Params = Record<string, string | number | boolean | undefined>;

export function xrpcUrl(origin: string, nsid: string, params: Params = {}): string {
  const search = new URLSearchParams();
  for (const [name, value] of Object.entries(params))
    if (value !== undefined) search.set(name, String(value));
  return `${origin.replace(/\/$/, '')}/xrpc/${nsid}${search.size > 0 ? `?${search}` : ''}`;
}

export async function query(
  http: Http,
  origin: string,
  nsid: string,
  params: Params = {},
  { token, ...limits }: CallOptions = {},
): Promise<unknown> {
  return jsonOf(await http.request(xrpcUrl(origin, nsid, params), { headers: bearer(token), ...limits }));
}

/** Leave `body` undefined for a procedure that takes no input. */
export async function procedure(
  http: Pick<Http, 'request'>,
  origin: string,
  nsid: string,
  body: unknown,
  { token, ...limits }: CallOptions = {},
): Promise<unknown> {
  const headers = { ...bearer(token), ...(body !== undefined && { 'content-type': 'application/json' }) };
  const request = { method: 'POST', headers, body: JSON.stringify(body), ...limits };
  return jsonOf(await http.request(xrpcUrl(origin, nsid), request));
}

function bearer(token: string | undefined): Record<string, string> {
  return token ? { authorization: `Bearer ${token}` } : {};
}

const Refusal = z.object({
  error: z
    .string()
    .regex(/^\w{1,64}$/)
    .optional(),
  message: z.string().optional(),
});

/** The body of a 2xx reply. Any other is thrown as an XrpcError, with the peer's words made safe to print. */
export function bodyOf({ status, body }: HttpReply): Buffer {
  if (status >= 200 && status < 300) return body;
  const { error = 'HttpError', message } = Refusal.safeParse(parseJson(body.toString())).data ?? {};
  throw new XrpcError(status, error, peerText(message || `${error} (HTTP ${status})`, MAX_MESSAGE));
}

export function jsonOf(reply: HttpReply): unknown {
  const body = bodyOf(reply);
  const value = parseJson(body.toString());
  if (value === undefined && body.length > 0) throw new TenderError('InvalidReply', 'the reply is not JSON');
  return value;
}

/** Checks the shape of what a peer sent back. Throws `InvalidReply`. */
export function parseReply<T>(schema: z.ZodType<T>, reply: unknown): T {
  const result = schema.safeParse(reply);
  if (result.success) return result.data;
  throw new TenderError('InvalidReply', `the reply is malformed: ${firstIssue(result.error)}`);
}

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

function firstIssue({ issues: [issue] }: z.ZodError): string {
  return peerText([issue?.path.join('.'), issue?.message].filter(Boolean).join(': '), MAX_MESSAGE);
}

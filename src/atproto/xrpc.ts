import { hasReason, TenderError } from '../host/errors.ts';
import { peerText } from '../host/printable.ts';
import * as z from '../host/zod.ts';
import type { Http, HttpReply } from '../net/http.ts';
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

export function firstIssue({ issues: [issue] }: z.ZodError): string {
  return peerText([issue?.path.join('.'), issue?.message].filter(Boolean).join(': '), MAX_MESSAGE);
}

import { TenderError } from '../../src/host/errors.ts';
import type { ConsoleApi, Failure, Routes } from '../../src/kinds/console.ts';
import { Value } from './value.ts';

const API: ConsoleApi = '/console/v1';
const KEY = 'tender.key';

/** Keeps the key that `tender ui` put in the address, and takes it out of the address and the history. */
export function takeKey(): boolean {
  const key = new URLSearchParams(location.hash.slice(1)).get('key');
  if (!key) return false;
  localStorage.setItem(KEY, key);
  history.replaceState(null, '', location.pathname + location.search);
  return true;
}

type Query = Record<string, string | number | undefined>;

function urlOf(path: string, query: Query = {}): URL {
  const url = new URL(API + path, location.origin);
  for (const [name, value] of Object.entries({ ...query, key: localStorage.getItem(KEY) ?? undefined }))
    if (value !== undefined) url.searchParams.set(name, String(value));
  return url;
}

export function openSocket(path: string, query: Query): WebSocket {
  return new WebSocket(urlOf(path, query).href.replace(/^http/, 'ws'));
}

/** Sends and reads JSON. Every failure is a TenderError. */
export async function request<Reply>(
  method: string,
  url: string | URL,
  body?: unknown,
  signal?: AbortSignal,
): Promise<Reply> {
  const response = await fetch(url, {
    method,
    signal,
    ...(method !== 'GET' && {
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body ?? {}),
    }),
  }).catch((cause: unknown) => {
    throw new TenderError('Unreachable', 'Tender did not answer', {
      next: 'Check your connection, and try again.',
      cause,
    });
  });
  const reply: unknown = await response.json().catch(() => undefined);
  if (response.ok && (reply !== undefined || response.status === 204)) return reply as Reply;
  const failure = reply as Partial<Failure> | undefined;
  throw new TenderError(
    failure?.reason ?? 'BadAnswer',
    failure?.message ?? `Something other than Tender answered, with status ${response.status}`,
    { next: failure?.message ? failure.details?.next : 'Try again in a moment.' },
  );
}

/** Counts the calls that were refused for want of a session. */
export const refusals = new Value(0);

type ParamsOf<Path> = Path extends `${string}:${infer Name}/${infer Rest}`
  ? Name | ParamsOf<Rest>
  : Path extends `${string}:${infer Name}`
    ? Name
    : never;

type Input<Route extends keyof Routes> = { [Name in ParamsOf<Route>]: string } & {
  body?: Routes[Route] extends { body: infer Body } ? Body : never;
  query?: Query;
  signal?: AbortSignal;
};

/** `call('PATCH /clusters/:name', { name: 'demo', body: { running: false } })` */
export async function call<Route extends keyof Routes>(
  route: Route,
  { body, query, signal, ...params }: Input<Route>,
): Promise<Routes[Route]['reply']> {
  const [method = '', pattern = ''] = route.split(' ');
  const values: Record<string, unknown> = params;
  const path = pattern.replaceAll(/:(\w+)/g, (_, name: string) => encodeURIComponent(String(values[name])));
  try {
    return await request(method, urlOf(path, query), body, signal);
  } catch (error) {
    if (error instanceof TenderError && error.reason === 'Unauthorized') refusals.set(refusals.current + 1);
    throw error;
  }
}

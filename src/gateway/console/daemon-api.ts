import { TenderError } from '../../host/errors.ts';
import type { Failure } from '../../kinds/console.ts';
import { LOCAL_API } from '../../kinds/local-api.ts';
import { DNS_LABEL_PATTERN, NAME_PATTERN } from '../../kinds/names.ts';
import type { Premises } from '../context.ts';

interface Call {
  method?: string;
  body?: unknown;
  signal?: AbortSignal;
}

/** Calls one of the daemon's own routes. It checks no rights: that is for whoever builds the path. */
export async function callDaemon(
  { api }: Premises,
  path: string,
  { body, ...call }: Call = {},
): Promise<Response> {
  const url = `http://daemon${LOCAL_API}${path}`;
  const response = await api.fetch(new Request(url, { ...call, body: JSON.stringify(body) }));
  if (response.ok) return response;
  throw errorFrom((await response.json()) as Failure);
}

export async function askDaemon<T>(...call: Parameters<typeof callDaemon>): Promise<T> {
  return (await (await callDaemon(...call)).json()) as T;
}

export function errorFrom({ reason, message, details }: Failure): TenderError {
  return new TenderError(reason, message, { next: details.next });
}

/** Each part must be a name, so that none can lead out of the workspace. */
export function pathIn(workspace: string, ...names: string[]): string {
  if (!DNS_LABEL_PATTERN.test(workspace) || !names.every((name) => NAME_PATTERN.test(name)))
    throw new TenderError('NotFound', 'that is not the name of anything here');
  return ['/workspaces', workspace, ...names].join('/');
}

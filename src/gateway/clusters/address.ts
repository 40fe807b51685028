// Where a tenant's API server is on the gateway's port, and how a kubeconfig presents its token there.
import { kubeconfigOf } from '../../clusters/plane/access.ts';
import { TenderError } from '../../host/errors.ts';
import type { Key } from '../../kinds/kind.ts';

export const API_SERVERS = '/k8s/';

const TARGET = /^\/k8s\/([a-z0-9-]{1,63})\/([a-z0-9][a-z0-9.-]{0,62})(?::([\w.-]+))?(\/[^?]*)?(\?.*)?$/;
const LOOPBACK = /^(127(\.\d+){3}|\[::1\]|(.+\.)?localhost)$/;

export interface Target {
  cluster: Key;
  token: string | undefined;
  /** What the API server is asked for, with the query. */
  path: string;
}

export function serverOf(origin: string, { namespace, name }: Key): string {
  return `${origin}${API_SERVERS}${namespace}/${name}`;
}

/** `url` is a path and its query. */
export function targetOf(origin: string, url: string, authorization?: string | null): Target | undefined {
  const [, namespace, name, inPath, path = '/', search = ''] = TARGET.exec(url) ?? [];
  if (!namespace || !name) return undefined;
  const token = /^Bearer (.+)$/i.exec(authorization ?? '')?.[1] ?? (isPlain(origin) ? inPath : undefined);
  return { cluster: { namespace, name }, token, path: path + search };
}

/** Throws if the token would cross a network unencrypted. `ca` is PEM, for a gateway with an authority of its own. */
export function kubeconfigFor(
  { url, ca }: { url: string; ca?: string },
  cluster: Key,
  token: string,
): string {
  if (isPlain(url) && !LOOPBACK.test(new URL(url).hostname)) {
    throw new TenderError(
      'Forbidden',
      `${url} has no TLS, so anyone on the way could read a kubeconfig's token`,
      {
        next: "Ask the gateway's operator to serve it over https.",
      },
    );
  }
  const [{ name }, server] = [cluster, serverOf(url, cluster)];
  const trust = ca && { 'certificate-authority-data': Buffer.from(ca).toString('base64') };
  // kubectl sends no credentials over http, so there the token is part of the address.
  const reach = isPlain(url) ? { server: `${server}:${token}` } : { server, ...trust };
  return kubeconfigOf(name, reach, { token });
}

const isPlain = (origin: string) => origin.startsWith('http:');

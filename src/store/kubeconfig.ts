import { readFileSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { codeOf, messageOf, TenderError } from '../host/errors.ts';
import { YamlFault, yamlValue } from '../host/yaml.ts';
import * as z from '../host/zod.ts';
import { IN_CLUSTER, type StoreChoice } from '../kinds/store-choice.ts';
import { fieldPath } from '../kinds/validate.ts';

const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const MAX_BYTES = 16 << 20;

/** Go writes what is unset as null or as an empty string. */
const optional = <T extends z.ZodType>(schema: T) =>
  z.preprocess((value) => (value === null || value === '' ? undefined : value), schema.optional());
const text = optional(z.string());

const cluster = z.object({
  server: z.string(),
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': optional(z.boolean()),
  'tls-server-name': text,
  'proxy-url': text,
  extensions: optional(z.array(z.object({ name: z.string(), extension: z.unknown() }))),
});

const plugin = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: optional(z.array(z.string())),
  env: optional(z.array(z.object({ name: z.string(), value: z.string() }))),
  installHint: text,
  provideClusterInfo: optional(z.boolean()),
  interactiveMode: text,
});

const user = z.object({
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': optional(z.array(z.string())),
  'as-user-extra': optional(z.record(z.string(), z.array(z.string()))),
  exec: optional(plugin),
  'auth-provider': optional(z.unknown()),
});

const context = z.object({ cluster: z.string(), user: text });

/** Entries are checked only when chosen, so that a fault in another's stops nothing. */
const entries = optional(z.array(z.looseObject({ name: z.coerce.string() })));
const file = z.object({ clusters: entries, users: entries, contexts: entries, 'current-context': text });

/** One context of a kubeconfig. */
export interface Kubeconfig {
  context?: string;
  cluster: z.output<typeof cluster>;
  user: z.output<typeof user>;
  /** What its paths are relative to. */
  dir: string;
}

export function readKubeconfig({ kubeconfig: path, context: wanted }: StoreChoice): Kubeconfig {
  if (path === IN_CLUSTER) return serviceAccount();
  const fault = (problem: string, next = 'See what kubectl makes of it: kubectl config view --minify') =>
    new TenderError('BadKubeconfig', `the kubeconfig ${path} ${problem}`, { next });
  function checked<T>(schema: z.ZodType<T>, value: unknown, ...where: string[]): T {
    const { data, error } = schema.safeParse(value);
    const [issue] = error?.issues ?? [];
    if (!issue) return data as T;
    throw fault(`is not valid: ${fieldPath([...where, ...issue.path]) || 'its top'}: ${issue.message}`);
  }

  const source = readText(path, 'kubeconfig');
  let document: unknown;
  try {
    document = yamlValue(source, { merge: true });
  } catch (error) {
    // The parser's own message can quote a token.
    throw fault(error instanceof YamlFault ? `is not YAML, at line ${error.line}` : 'is not YAML');
  }
  const config = checked(file, document ?? {});
  function entry<T>(what: 'context' | 'cluster' | 'user', name: string | undefined, schema: z.ZodType<T>): T {
    const all = config[`${what}s`] ?? [];
    const found = all.find((each) => each.name === name);
    if (found) return checked(schema, found[what] ?? {}, `${what} "${name}"`);
    const names = all.map((each) => each.name).join(', ');
    throw fault(
      name === undefined ? 'has no current context' : `has no ${what} "${name}"`,
      what === 'context' && names ? `Choose one with --context: ${names}` : undefined,
    );
  }

  const name = wanted ?? config['current-context'];
  const chosen = entry('context', name, context);
  return {
    context: name,
    cluster: entry('cluster', chosen.cluster, cluster),
    user: chosen.user ? entry('user', chosen.user, user) : user.parse({}),
    dir: dirname(path),
  };
}

export function serviceAccount(dir = SERVICE_ACCOUNT): Kubeconfig {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  if (!host || !port) {
    throw new TenderError('BadKubeconfig', 'this is no pod: KUBERNETES_SERVICE_HOST and _PORT are not set', {
      next: 'Outside a cluster, give a file: tender up --kubeconfig FILE',
    });
  }
  const server = `https://${host.includes(':') ? `[${host}]` : host}:${port}`;
  return {
    cluster: cluster.parse({ server, 'certificate-authority': 'ca.crt' }),
    user: user.parse({ tokenFile: 'token' }),
    dir,
  };
}

/** A kubeconfig, or a file that one names. */
export function readText(path: string, what: string): string {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error('it is not a regular file');
    if (stats.size > MAX_BYTES) throw new Error('it is over the limit of 16 MiB');
    return readFileSync(path, 'utf8');
  } catch (error) {
    const cause = codeOf(error) === 'ENOENT' ? 'there is no such file' : (codeOf(error) ?? messageOf(error));
    throw new TenderError('BadKubeconfig', `cannot read the ${what} ${path}: ${cause}`, {
      next: 'The daemon reads it at each start. Put it back, or name another: tender up --kubeconfig FILE',
    });
  }
}

import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { createSecureContext } from 'node:tls';
import { type Clock, MINUTE, SECOND } from '../host/clock.ts';
import { codeOf, TenderError } from '../host/errors.ts';
import * as z from '../host/zod.ts';
import { type Kubeconfig, readText } from './kubeconfig.ts';
import type { Credential, KubernetesAccess } from './kubernetes-client.ts';

const PLUGIN_TIMEOUT = 30 * SECOND;

const pluginReply = z.object({
  apiVersion: z.string(),
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.iso.datetime({ offset: true }).nullish(),
  }),
});

interface Login {
  credential: Credential;
  /** When to get another, even if the server still takes this one. */
  until: number;
}

/** `read` is called again for each login, so that a rotated token or certificate needs no restart. */
export function accessBy(read: () => Kubeconfig, clock: Clock): KubernetesAccess {
  let config = read();
  const { cluster } = config;
  if (cluster['proxy-url']) throw unusable('has a proxy-url, which Tender does not follow');
  const url = URL.parse(cluster.server.includes('://') ? cluster.server : `https://${cluster.server}`);
  if (!url || !/^https?:$/.test(url.protocol)) throw unusable('has a server that is no http or https URL');
  const address = url.origin + url.pathname.replace(/\/+$/, '');
  // As kubectl does, send no credential in the clear. Such a server is a local proxy that adds its own.
  if (url.protocol === 'http:') return { url: address };

  function logIn(): Promise<Login> {
    try {
      const now = read();
      // What is meant for another server must not go to this one.
      if (now.cluster.server === cluster.server) config = now;
    } catch {
      // The file may be halfway through an edit, and what it said before may well still work.
    }
    return loginOf(config, clock);
  }
  let last: Login | undefined;
  let pending: Promise<Login> | undefined;
  return {
    url: address,
    ca: authorityOf(config),
    servername: cluster['tls-server-name'],
    rejectUnauthorized: !cluster['insecure-skip-tls-verify'],
    async credential(refused) {
      if (!last || last.credential === refused || last.until <= clock.now())
        last = await (pending ??= logIn().finally(() => (pending = undefined)));
      return last.credential;
    },
  };
}

async function loginOf(config: Kubeconfig, clock: Clock): Promise<Login> {
  const { user, dir } = config;
  if (user['auth-provider']) throw unusable('has an auth-provider, which Tender does not run');
  const token = user.tokenFile ? readText(resolve(dir, user.tokenFile), 'token').trim() : user.token;
  const cert = pem(dir, user['client-certificate-data'], user['client-certificate'], 'client certificate');
  const key = pem(dir, user['client-key-data'], user['client-key'], 'client key');
  if (!user.exec || token || cert)
    return { credential: credentialOf(user, token, cert, key), until: clock.now() + MINUTE };

  const { status } = await runPlugin(config, user.exec);
  const { clientCertificateData, clientKeyData, expirationTimestamp: expiry } = status;
  return {
    credential: credentialOf(user, status.token, clientCertificateData, clientKeyData),
    until: expiry ? Date.parse(expiry) : Infinity,
  };
}

type Text = string | null | undefined;

function credentialOf(user: Kubeconfig['user'], token: Text, cert: Text, key: Text): Credential {
  if (token && !/^[!-~]+$/.test(token)) throw unusable('gives a token with spaces or control characters');
  const basic = user.username && Buffer.from(`${user.username}:${user.password ?? ''}`).toString('base64');
  const extras = Object.entries(user['as-user-extra'] ?? {});
  const headers = Object.entries({
    authorization: token ? `Bearer ${token}` : basic && `Basic ${basic}`,
    'impersonate-user': user.as,
    'impersonate-uid': user['as-uid'],
    'impersonate-group': user['as-groups'],
    ...Object.fromEntries(
      extras.map(([name, all]) => [`impersonate-extra-${encodeURIComponent(name)}`, all]),
    ),
  }).filter(([, value]) => value);
  if (!cert && !key) return { headers: Object.fromEntries(headers) };
  if (!cert || !key) throw unusable('gives only one of a client certificate and its key');
  try {
    createSecureContext({ cert, key });
  } catch (error) {
    throw unusable(`gives a client certificate and key that are no pair: ${codeOf(error)}`);
  }
  return { headers: Object.fromEntries(headers), cert, key };
}

/** Kubernetes' protocol for credential plugins. The daemon has no terminal to lend one. */
async function runPlugin(config: Kubeconfig, plugin: NonNullable<Kubeconfig['user']['exec']>) {
  const { apiVersion, command, args = [], env = [], installHint, provideClusterInfo } = plugin;
  const failure = (problem: string, next = 'Log in as you would for kubectl, and try again.') =>
    new TenderError('Unauthorized', `the kubeconfig's credential plugin ${command} ${problem}`, { next });
  if (plugin.interactiveMode === 'Always') throw unusable('has a credential plugin that needs a terminal');
  const spec = { interactive: false, cluster: provideClusterInfo ? clusterInfo(config) : undefined };
  const options = {
    timeout: PLUGIN_TIMEOUT,
    killSignal: 'SIGKILL' as const,
    env: {
      ...process.env,
      ...Object.fromEntries(env.map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: 'ExecCredential', spec }),
    },
  };
  const program = command.includes('/') ? resolve(config.dir, command) : command;
  const output = await new Promise<string>((done, fail) => {
    execFile(program, args, options, (error, stdout, stderr) => {
      if (!error) done(stdout);
      else if (codeOf(error) === 'ENOENT') fail(failure('is not installed', installHint ?? 'Install it.'));
      else if (error.killed) fail(failure('gave no answer in 30 s'));
      else fail(failure(`failed: ${stderr.trim().slice(-300) || error.code}`));
    }).stdin?.end();
  });
  try {
    return pluginReply.extend({ apiVersion: z.literal(apiVersion) }).parse(JSON.parse(output));
  } catch {
    // What it printed may be a token, and stays out of the message.
    throw failure(`printed no ExecCredential of ${apiVersion}`);
  }
}

function clusterInfo(config: Kubeconfig) {
  const { extensions, 'certificate-authority': _, ...cluster } = config.cluster;
  const ca = authorityOf(config);
  return {
    ...cluster,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    config: extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
  };
}

function authorityOf({ cluster, dir }: Kubeconfig): string | undefined {
  return pem(dir, cluster['certificate-authority-data'], cluster['certificate-authority'], 'CA certificate');
}

function pem(dir: string, data: Text, file: Text, what: string): string | undefined {
  const found = data ? Buffer.from(data, 'base64').toString() : file && readText(resolve(dir, file), what);
  if (found && !found.includes('-----BEGIN ')) throw unusable(`gives a ${what} that is not PEM`);
  return found || undefined;
}

function unusable(problem: string): TenderError {
  return new TenderError('BadKubeconfig', `the kubeconfig ${problem}`, {
    next: 'Give one that reaches the server directly, with a client certificate, a token or an exec plugin.',
  });
}

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { vi } from 'vitest';
import { cacheDir } from '../../src/host/install/ensure.ts';
import { install } from '../../src/host/install/install.ts';
import { isProgram } from '../../src/host/programs.ts';
import { exchange } from '../../src/net/http.ts';
import { vaultPolicy } from '../../src/vault/policy.ts';
import { conda } from './conda.ts';

const BUNDLE = { name: 'vault-2', programs: ['vault'], conda: ['vault>=2,<3'], release: () => [] };
const folder = join(cacheDir(), 'test-peers', `${process.platform}-${process.arch}`, BUNDLE.name);
/** TENDER_TEST_VAULT names another server program, such as OpenBao's `bao`. */
const program = process.env.TENDER_TEST_VAULT || join(folder, 'vault');

/** Without it, a library of Vault's starts a session bus that outlives it. */
const NO_BUS = { DBUS_SESSION_BUS_ADDRESS: 'unix:path=/dev/null' };

/** For `skipIf`. In CI nothing is skipped. */
export const noVault = !process.env.CI && !isProgram(program) && !conda;

/**
 * A real Vault on loopback, unsealed, with KV v2 at `secret`, AppRole, and Tender's policy under the name `tender`.
 * Its licence is not ours to ship, so only the tests install it. The caller calls `close`.
 * With `tls`, which is `{ cert, key, ca }`, it speaks HTTPS.
 */
export async function startVault({ tls } = {}) {
  if (!isProgram(program))
    await install(BUNDLE, folder, { signal: new AbortController().signal, onProgress() {} });
  const dir = mkdtempSync(join(tmpdir(), 'tender-vault-'));
  const file = (name, text) => {
    writeFileSync(join(dir, name), text, { mode: 0o600 });
    return join(dir, name);
  };
  const address = `127.0.0.1:${await freePort()}`;
  const url = `${tls ? 'https' : 'http'}://${address}`;
  const security = tls
    ? { tls_cert_file: file('cert.pem', tls.cert), tls_key_file: file('key.pem', tls.key) }
    : { tls_disable: true };
  const config = {
    storage: { file: { path: join(dir, 'data') } },
    listener: { tcp: { address, ...security } },
    api_addr: url,
    disable_clustering: true,
    disable_mlock: true,
  };
  const { request } = await import(tls ? 'node:https' : 'node:http');
  let child, root, unsealKey;

  /** A call as root. */
  async function call(method, path, body) {
    const headers = root ? { 'x-vault-token': root } : {};
    const outgoing = request(`${url}/v1/${path}`, { method, headers, ca: tls?.ca, agent: false });
    const reply = await exchange(outgoing, { body: JSON.stringify(body), timeoutMs: 30_000 });
    if (reply.status === 404 && /GET|LIST/.test(method)) return undefined;
    if (reply.status >= 400) throw new Error(`${method} ${path}: ${reply.status} ${reply.body}`);
    return JSON.parse(reply.body.toString() || '{}');
  }

  const server = {
    url,
    call,
    program,
    /** The variables with which `program` acts as root. */
    asRoot: () => ({ VAULT_ADDR: url, VAULT_TOKEN: root, ...NO_BUS }),
    /** Writes a private file that goes with the server, and gives its path. */
    file,
    seal: () => call('PUT', 'sys/seal'),
    unseal: () => call('PUT', 'sys/unseal', { key: unsealKey }),
    /** Starts it again with its data and at its port. It is then sealed. */
    async start() {
      const env = { HOME: dir, ...NO_BUS };
      const args = ['server', '-config', file('config.json', JSON.stringify(config))];
      child = spawn(program, args, { env, stdio: ['ignore', 'ignore', 'pipe'] });
      let log = '';
      child.stderr.on('data', (chunk) => (log = (log + chunk).slice(-2000)));
      await vi
        .waitFor(() => call('GET', 'sys/seal-status'), { timeout: 60_000 })
        .catch((cause) => Promise.reject(new Error(`Vault did not start: ${log}`, { cause })));
    },
    async stop() {
      if (child.kill('SIGKILL')) await once(child, 'close');
    },
    /** SIGSTOP makes it silent, and SIGCONT ends that. */
    signal: (name) => child.kill(name),
    async close() {
      await server.stop();
      rmSync(dir, { recursive: true, force: true });
    },
    /** A token with Tender's policy and no other. */
    async token(fields = {}) {
      const body = { policies: ['tender'], no_default_policy: true, period: '1h', ...fields };
      return (await call('POST', 'auth/token/create-orphan', body)).auth.client_token;
    },
    /** An AppRole whose tokens have Tender's policy and no other. */
    async appRole(name, fields = {}) {
      const path = `auth/approle/role/${name}`;
      await call('POST', path, { token_policies: ['tender'], token_no_default_policy: true, ...fields });
      const roleId = (await call('GET', `${path}/role-id`)).data.role_id;
      return { roleId, secretId: (await call('POST', `${path}/secret-id`)).data.secret_id };
    },
    /** What `tender up` needs. Homes that are given the same prefix share their secrets, as replicas do. */
    async flags(prefix = 'tender') {
      const name = `for-${prefix.replaceAll('/', '-')}`;
      await call('PUT', `sys/policies/acl/${name}`, { policy: vaultPolicy({ mount: 'secret', prefix }) });
      const token = await server.token({ policies: [name] });
      return [
        '--vault',
        url,
        '--vault-prefix',
        prefix,
        '--vault-token-file',
        file(`${token.slice(-8)}.token`, token),
      ];
    },
  };

  try {
    await server.start();
    const made = await call('PUT', 'sys/init', { secret_shares: 1, secret_threshold: 1 });
    [root, unsealKey] = [made.root_token, made.keys[0]];
    await server.unseal();
    await call('POST', 'sys/mounts/secret', { type: 'kv', options: { version: '2' } });
    await call('POST', 'sys/auth/approle', { type: 'approle' });
    await call('PUT', 'sys/policies/acl/tender', {
      policy: vaultPolicy({ mount: 'secret', prefix: 'tender' }),
    });
    // A new mount refuses calls for a moment.
    await vi.waitFor(() => call('GET', 'secret/config'), { timeout: 15_000 });
    return server;
  } catch (error) {
    await server.close();
    throw error;
  }
}

export async function freePort() {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  return port;
}

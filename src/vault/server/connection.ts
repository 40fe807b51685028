import { X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { SECOND } from '../../host/clock.ts';
import { codeOf, messageOf, TenderError } from '../../host/errors.ts';
import { peerText } from '../../host/printable.ts';
import type { VaultServer } from '../../kinds/vault-choice.ts';
import { exchange } from '../../net/http.ts';

const TIMEOUT = 5 * SECOND;
const MAX_REPLY_BYTES = 32 * 2 ** 20;

export interface Reply {
  status: number;
  data?: Record<string, unknown>;
  auth?: { client_token: string; lease_duration: number; renewable: boolean };
  /** What the server finds wrong, made safe to print. Empty for a secret that is simply not there. */
  complaint: string;
}

/** OpenBao's name for a variable wins over Vault's, as it does for `bao`. */
export function variable(env: NodeJS.ProcessEnv, name: string): string | undefined {
  return env[`BAO_${name}`]?.trim() || env[`VAULT_${name}`]?.trim() || undefined;
}

/** The HTTP API of one server. Redirects are not followed, since a token would go with them. */
export class Connection {
  readonly #server: VaultServer;
  readonly #caFile: string | undefined;
  #pool: { ca?: string; agent: http.Agent } | undefined;

  constructor(server: VaultServer, env: NodeJS.ProcessEnv) {
    this.#server = server;
    this.#caFile = server.caFile ?? variable(env, 'CACERT');
  }

  /** Throws unless the answer is a working server's. Its status may be a 4xx. */
  async send(method: string, path: string, token?: string, body?: object): Promise<Reply> {
    const { url, namespace } = this.#server;
    const headers = {
      'x-vault-request': 'true',
      ...(token && { 'x-vault-token': token }),
      ...(namespace && { 'x-vault-namespace': namespace }),
    };
    const agent = this.#agent();
    const client = agent instanceof https.Agent ? https : http;
    const outgoing = client.request(`${url}/v1/${path}`, { method, headers, agent });
    const request = { body: JSON.stringify(body), timeoutMs: TIMEOUT, maxBytes: MAX_REPLY_BYTES };
    const answer = await exchange(outgoing, request).catch((error: unknown) => {
      throw this.#unreachable(error);
    });
    const reply = parseReply(answer.status, answer.body.toString());
    if (reply && (reply.status < 300 || (reply.status >= 400 && reply.status < 500))) return reply;
    if (reply?.status === 503 && /sealed|not initialized/.test(reply.complaint))
      throw new TenderError('VaultSealed', `the vault at ${url} is sealed`, {
        next: 'Unseal it with "bao operator unseal" or "vault operator unseal".',
      });
    if (reply && /exceeds allowed length|too large/.test(reply.complaint))
      throw new TenderError('RequestEntityTooLarge', `the vault at ${url} takes no secret this large`, {
        next: 'Send what is large with "tender cp", or raise max_json_string_value_length and max_entry_size on the server.',
      });
    throw refusal(url, reply ?? { status: answer.status, complaint: 'that is no reply of OpenBao or Vault' });
  }

  close(): void {
    this.#pool?.agent.destroy();
  }

  /** The file is read each time, so that an authority which is replaced needs no restart. */
  #agent(): http.Agent {
    const isSecure = this.#server.url.startsWith('https:');
    const ca = isSecure && this.#caFile ? readAuthority(this.#caFile) : undefined;
    if (!this.#pool || this.#pool.ca !== ca) {
      const options = { keepAlive: true, timeout: TIMEOUT, ca };
      this.#pool = { ca, agent: isSecure ? new https.Agent(options) : new http.Agent(options) };
    }
    return this.#pool.agent;
  }

  #unreachable(error: unknown): TenderError {
    const cause = codeOf(error) ?? messageOf(error);
    const next = /CERT|SIGNATURE/.test(cause)
      ? 'Check that its certificate is in date and names that host. For a private authority, give: --vault-ca-file FILE'
      : 'Check that it runs, and that this host can reach it.';
    return new TenderError('VaultUnreachable', `cannot reach the vault at ${this.#server.url}: ${cause}`, {
      next,
    });
  }
}

export function refusal(url: string, { status, complaint }: Reply): TenderError {
  const message = `the vault at ${url} answers HTTP ${status}${complaint && `: ${complaint}`}`;
  return new TenderError('VaultError', message, {
    next: "Check that this is the address of the active server or of its load balancer, and see that server's log.",
  });
}

function parseReply(status: number, text: string): Reply | undefined {
  if (status === 204) return { status, complaint: '' };
  try {
    const { data, auth, errors } = JSON.parse(text) as Partial<Reply> & { errors?: string[] };
    // A proxy's own 404 must not pass for "there is no such secret".
    if (!data && !auth && !errors) return undefined;
    const said = (errors ?? []).join('; ').replace(/\d+ errors? occurred:|\* /g, '');
    return { status, data, auth, complaint: peerText(said.replace(/\s+/g, ' ').trim()) };
  } catch {
    return undefined;
  }
}

function readAuthority(file: string): string {
  try {
    const pem = readFileSync(file, 'utf8');
    return /-----BEGIN/.test(pem) ? pem : new X509Certificate(readFileSync(file)).toString();
  } catch (error) {
    throw new TenderError('VaultUnreachable', `cannot read a certificate from ${file}: ${codeOf(error)}`, {
      next: "Put the certificate of the vault's authority there, or name another file with --vault-ca-file.",
    });
  }
}

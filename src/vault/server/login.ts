import { readFileSync } from 'node:fs';
import { type Clock, SECOND } from '../../host/clock.ts';
import { codeOf, TenderError } from '../../host/errors.ts';
import type { VaultServer } from '../../kinds/vault-choice.ts';
import { type Connection, refusal, type Reply, variable } from './connection.ts';

/** The variables that hold a credential, which no child process should inherit. */
export const CREDENTIAL_VARIABLES = /^(BAO|VAULT)_(TOKEN|ROLE_ID|SECRET_ID)$/;

type Credentials = { token: string } | { role_id: string; secret_id?: string };

interface Lease {
  token: string;
  seconds: number;
  renewable: boolean;
  /** When half of it is gone. */
  dueAt: number;
}

/** Makes calls with a token that it keeps alive. Files are read at each login, so an agent may rewrite them. */
export class Login {
  readonly #connection: Connection;
  readonly #server: VaultServer;
  readonly #env: NodeJS.ProcessEnv;
  readonly #clock: Clock;
  #lease: Lease | undefined;
  #pending: Promise<Lease> | undefined;

  constructor(connection: Connection, server: VaultServer, env: NodeJS.ProcessEnv, clock: Clock) {
    this.#connection = connection;
    this.#server = server;
    this.#env = env;
    this.#clock = clock;
  }

  /** A 403 that comes back is the policy's, and not that of a token which has ended. */
  async call(method: string, path: string, body?: object): Promise<Reply> {
    const lease = this.#lease ?? (await this.#replace(undefined, () => this.#logIn()));
    const reply = await this.#connection.send(method, path, lease.token, body);
    if (reply.status !== 403) return reply;
    const { token } = await this.#replace(lease, () => this.#afterDenial(lease));
    return token === lease.token ? reply : this.#connection.send(method, path, token, body);
  }

  /** When `renew` is next needed. */
  get dueAt(): number {
    return this.#lease?.dueAt ?? Infinity;
  }

  async renew(): Promise<void> {
    const lease = this.#lease;
    if (lease && lease.dueAt <= this.#clock.now()) await this.#replace(lease, () => this.#renewed(lease));
  }

  /** Callers who find the same lease wanting share one attempt. */
  async #replace(old: Lease | undefined, obtain: () => Promise<Lease>): Promise<Lease> {
    if (this.#lease && this.#lease !== old) return this.#lease;
    this.#pending ??= obtain()
      .then((lease) => (this.#lease = lease))
      .finally(() => (this.#pending = undefined));
    return this.#pending;
  }

  async #renewed({ token, renewable, seconds }: Lease): Promise<Lease> {
    const reply = renewable && (await this.#connection.send('POST', 'auth/token/renew-self', token));
    const auth = reply && reply.auth;
    // A shorter lease means that the token is near its greatest age.
    if (auth && auth.lease_duration >= seconds) return this.#leaseOf(token, auth.lease_duration, true);
    return this.#logIn().catch(
      async (error: unknown) => (await this.#lookUp(token)) ?? Promise.reject(error),
    );
  }

  /** A login that mends nothing would use up a secret ID, and leave a token behind. */
  async #afterDenial({ token }: Lease): Promise<Lease> {
    const credentials = this.#credentials();
    return ('role_id' in credentials && (await this.#lookUp(token))) || this.#logIn();
  }

  async #logIn(): Promise<Lease> {
    const { url, approleMount = 'approle' } = this.#server;
    const credentials = this.#credentials();
    if ('token' in credentials) {
      const lease = await this.#lookUp(credentials.token);
      if (lease) return lease;
      const next = this.#server.tokenFile
        ? `Write a new one to ${this.#server.tokenFile}. It needs the policy from: tender vault policy`
        : 'Stop the daemon with "tender down --keep", and start it with a new VAULT_TOKEN or with --vault-token-file.';
      throw new TenderError(
        'VaultDenied',
        `the vault at ${url} does not take the token, which may have expired`,
        { next },
      );
    }
    const reply = await this.#connection.send('POST', `auth/${approleMount}/login`, undefined, credentials);
    if (reply.auth)
      return this.#leaseOf(reply.auth.client_token, reply.auth.lease_duration, reply.auth.renewable);
    if (reply.status === 429) throw refusal(url, reply);
    // What the server says of a bad ID may quote it.
    throw new TenderError(
      'VaultDenied',
      `the vault at ${url} refuses the AppRole login (HTTP ${reply.status})`,
      {
        next: `Check the role ID, that the secret ID has not expired or been used up, and that AppRole is enabled at auth/${approleMount}.`,
      },
    );
  }

  async #lookUp(token: string): Promise<Lease | undefined> {
    const reply = await this.#connection.send('GET', 'auth/token/lookup-self', token);
    if (reply.status === 403) return undefined;
    if (!reply.data) throw refusal(this.#server.url, reply);
    const { ttl, expire_time: expires, renewable } = reply.data;
    return this.#leaseOf(token, expires ? Number(ttl) : Infinity, renewable === true);
  }

  #leaseOf(token: string, seconds: number, renewable: boolean): Lease {
    return { token, seconds, renewable, dueAt: this.#clock.now() + (Math.max(seconds, 1) * SECOND) / 2 };
  }

  /** Files win over variables, and among those AppRole wins over a token. */
  #credentials(): Credentials {
    const { url, tokenFile, roleIdFile, secretIdFile } = this.#server;
    const read = (file: string | undefined, name: string) =>
      file ? readCredential(file) : variable(this.#env, name);
    const role = !tokenFile && read(roleIdFile, 'ROLE_ID');
    if (role) return { role_id: role, secret_id: read(secretIdFile, 'SECRET_ID') };
    const token = read(tokenFile, 'TOKEN');
    if (token && /^[!-~]+$/.test(token)) return { token };
    throw new TenderError(
      'VaultDenied',
      `there is no token or AppRole to log in to the vault at ${url} with`,
      {
        next: 'Give "tender up" --vault-token-file, or --vault-role-id-file and --vault-secret-id-file. Or start the daemon with VAULT_TOKEN, or VAULT_ROLE_ID and VAULT_SECRET_ID.',
      },
    );
  }
}

function readCredential(file: string): string {
  let problem = 'it does not hold one word';
  try {
    const text = readFileSync(file, 'utf8').trim();
    if (/^\S+$/.test(text)) return text;
  } catch (error) {
    problem = codeOf(error) ?? problem;
  }
  throw new TenderError('VaultDenied', `cannot read the vault's credential from ${file}: ${problem}`, {
    next: 'Put it there, and nothing else.',
  });
}

import { randomBytes } from 'node:crypto';
import { Account, createAccount, signIn } from '../atproto/account.ts';
import { Directory } from '../atproto/directory.ts';
import { generateSecret, importKey } from '../atproto/keys.ts';
import { Repos } from '../atproto/repos.ts';
import type { Clock } from '../host/clock.ts';
import { hasReason, TenderError } from '../host/errors.ts';
import { createParty, type Party } from '../market/party.ts';
import { guardedHttp, type Http } from '../net/http.ts';
import type { Secrets } from '../vault/vault.ts';
import type { Logins } from './logins.ts';

/** The keys at an account's path in the vault. */
export const ACCOUNT_KEYS = ['password', 'signing-key', 'did'] as const;

/** One service's way onto atproto. Closing `http` ends it. */
export interface Network {
  http: Http;
  openHttp(): Http;
  directory: Directory;
  repos: Repos;
  pdsUrl: string;
  clock: Clock;
}

/** The servers that the operator named are allowed, whatever their addresses. A gateway's member names its own PDS. */
export function openNetwork(
  clock: Clock,
  servers: { plcUrl: string; pdsUrl: string; others?: string[] },
  {
    allowedHosts = [],
    caBundle,
    gatewayUrl,
  }: { allowedHosts?: string[]; caBundle?: string; gatewayUrl?: string } = {},
): Network {
  const { plcUrl, pdsUrl, others = [] } = servers;
  const named = [plcUrl, ...(gatewayUrl ? [] : [pdsUrl]), ...others].map((url) => new URL(url).host);
  const openHttp = () => guardedHttp([...allowedHosts, ...named], { ca: caBundle });
  const http = openHttp();
  const directory = new Directory({ http, clock, plcUrl });
  return { http, openHttp, directory, repos: new Repos({ http, directory, clock }), pdsUrl, clock };
}

/** Without `logins` the account signs in by itself, which only one that Tender made can. */
export async function openParty(
  network: Network,
  secrets: Secrets,
  path: string,
  logins?: Logins,
  signInAt?: string,
): Promise<Party> {
  const [password = '', signingKey, did] = await Promise.all(
    ACCOUNT_KEYS.map((key) => secrets.get({ path, key })),
  );
  if (!signingKey || !did) {
    throw new TenderError('NoAccount', `the vault has no account at ${path}`, {
      next: 'Check spec.accountRef.',
    });
  }
  const session = await logins?.sessionOf({ did, signingKey, password, signInAt });
  const account = new Account({
    ...network,
    ...(session ? { session } : { credentials: { did, password } }),
  });
  return createParty({ ...network, account, key: await importKey(signingKey) });
}

/** Makes an account unless the vault has it. The password is stored first, so that an attempt cut short can be finished. */
export async function ensureAccount(
  network: Network,
  secrets: Secrets,
  path: string,
  handle: string,
  inviteCode: string,
): Promise<Party> {
  const { http, pdsUrl } = network;
  const [password] = await Promise.all([
    secrets.ensure({ path, key: 'password' }, newToken),
    secrets.ensure({ path, key: 'signing-key' }, () => generateSecret('prime256v1')),
  ]);
  await secrets.ensure({ path, key: 'did' }, () =>
    createAccount(http, pdsUrl, { handle, password, inviteCode }).catch((error: unknown) => {
      if (!hasReason(error, 'HandleNotAvailable')) throw error;
      return signIn(http, pdsUrl, handle, password);
    }),
  );
  return openParty(network, secrets, path);
}

export function newToken(): string {
  return randomBytes(24).toString('hex');
}

import { generateKeyPairSync } from 'node:crypto';
import { TenderError } from '../host/errors.ts';
import type { Secrets } from './vault.ts';

/** A certificate and its private key, both PEM. In the vault they are the keys `cert` and `key` of one path. */
export interface Credential {
  cert: string;
  key: string;
}

export interface Subject {
  /** To Kubernetes, the user. */
  name: string;
  group?: string;
  uses: ('serverAuth' | 'clientAuth')[];
  hosts?: string[];
  /** Default: when its CA does. */
  expires?: number;
}

/** The certificate authority at `path`, which is made the first time that it is asked for. */
export async function authority(
  secrets: Secrets,
  path: string,
  name: string,
  now: number,
): Promise<Credential> {
  const key = await secrets.ensure({ path, key: 'key' }, newKey);
  const cert = await secrets.ensure({ path, key: 'cert' }, async () =>
    (await import('./x509.ts')).selfSign(name, key, now),
  );
  return { cert, key };
}

export async function issue(ca: Credential, subject: Subject, now: number): Promise<Credential> {
  const key = newKey();
  return { key, cert: await (await import('./x509.ts')).sign(ca, subject, key, now) };
}

export async function readCredential(secrets: Secrets, path: string): Promise<Credential> {
  const [cert, key] = await Promise.all([
    secrets.get({ path, key: 'cert' }),
    secrets.get({ path, key: 'key' }),
  ]);
  if (cert && key) return { cert, key };
  throw new TenderError('NoCertificate', `the vault has no "${cert ? 'key' : 'cert'}" at ${path}`, {
    next: 'Put the certificate there under the key "cert", and its private key under "key", both as PEM.',
  });
}

export function newKey(): string {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
}

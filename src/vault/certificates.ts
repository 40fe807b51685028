import { createPrivateKey, generateKeyPairSync, X509Certificate } from 'node:crypto';
import { HOUR } from '../host/clock.ts';
import { TenderError } from '../host/errors.ts';
import { BUNDLE_KEY, parseBundle } from '../kinds/secret-bundle.ts';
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

/** An authority is extended this long before its end, so that every kubeconfig and node with the old one has gone by then. */
const MARGIN = 5 * 365 * 24 * HOUR;

/**
 * The certificate authority at `path`, which is made the first time that it is asked for. Near its end
 * it is signed again with the same key, so that all it has issued stays valid.
 */
export async function authority(
  secrets: Secrets,
  path: string,
  name: string,
  now: number,
): Promise<Credential> {
  const key = await secrets.ensure({ path, key: 'key' }, newKey);
  const sign = async () => (await import('./x509.ts')).selfSign(name, key, now);
  const cert = await secrets.ensure({ path, key: 'cert' }, sign);
  if (endOf(cert) - now > MARGIN) return { cert, key };
  const extended = await sign();
  await secrets.put({ path, key: 'cert' }, extended);
  return { cert: extended, key };
}

export function endOf(cert: string): number {
  return Date.parse(new X509Certificate(cert).validTo);
}

export async function issue(ca: Credential, subject: Subject, now: number): Promise<Credential> {
  const key = newKey();
  return { key, cert: await (await import('./x509.ts')).sign(ca, subject, key, now) };
}

/** One of Tender's own, or else the files `/cert.pem` and `/key.pem` of a user's secret. */
export async function readCredential(secrets: Secrets, path: string): Promise<Credential> {
  const bundle = await secrets.get({ path, key: BUNDLE_KEY });
  const files = bundle ? parseBundle(bundle) : [];
  const read = async (key: string) =>
    files.find((file) => file.path === `/${key}.pem`)?.value ?? secrets.get({ path, key });
  const [cert, key] = await Promise.all([read('cert'), read('key')]);
  const next = `Store both as PEM: tender secret set ${path} /cert.pem=FILE /key.pem=FILE`;
  if (!cert || !key)
    throw new TenderError('NoCertificate', `the vault has no "${cert ? 'key' : 'cert'}" at ${path}`, {
      next,
    });
  if (isPair(cert, key)) return { cert, key };
  throw new TenderError('NoCertificate', `${path} does not hold a certificate and its private key`, { next });
}

function isPair(cert: string, key: string): boolean {
  try {
    return new X509Certificate(cert).checkPrivateKey(createPrivateKey(key));
  } catch {
    return false;
  }
}

export function newKey(): string {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
}

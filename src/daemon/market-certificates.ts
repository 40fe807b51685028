import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { HOUR, timestamp } from '../host/clock.ts';
import { messageOf, TenderError } from '../host/errors.ts';
import { authority, type Credential, issue } from '../vault/certificates.ts';
import type { Secrets } from '../vault/vault.ts';
import type { Certificate } from './place.ts';

const DAY = 24 * HOUR;
const LIFETIME = 365 * DAY;
const RENEW_WITHIN = 90 * DAY;

export const ISSUED_PATH = 'network/tls';

export function marketAuthority(secrets: Secrets, now: number): Promise<Credential> {
  return authority(secrets, 'network/authority', 'Tender market', now);
}

/** A certificate for `hosts` from the market's own authority. One that is near its end is replaced. */
export async function issuedCertificate(
  secrets: Secrets,
  hosts: string[],
  now: number,
): Promise<Certificate> {
  const path = ISSUED_PATH;
  const stored = await storedAt(secrets, path);
  if (stored && !faultOf(stored, hosts, now + RENEW_WITHIN) && !faultOf(stored, hosts, now))
    return described(path, stored);
  const subject = {
    name: 'Tender',
    uses: ['serverAuth' as const],
    hosts,
    expires: now + LIFETIME,
  };
  return keep(secrets, path, await issue(await marketAuthority(secrets, now), subject, now));
}

/** The operator's certificate, as its files hold it now. */
export async function importedCertificate(
  secrets: Secrets,
  path: string,
  files: Credential,
  hosts: string[],
  now: number,
): Promise<Certificate> {
  const credential = { cert: readPem(files.cert), key: readPem(files.key) };
  const fault = faultOf(credential, hosts, now);
  if (fault) throw unusable(`the certificate ${files.cert} ${fault}`);
  const stored = await storedAt(secrets, path);
  const isKept = stored?.cert === credential.cert && stored.key === credential.key;
  return isKept ? described(path, credential) : keep(secrets, path, credential);
}

/** What was last imported, for when the files cannot be used. */
export async function keptCertificate(secrets: Secrets, path: string): Promise<Certificate | undefined> {
  const stored = await storedAt(secrets, path);
  return stored && described(path, stored);
}

function faultOf({ cert, key }: Credential, hosts: string[], time: number): string | undefined {
  try {
    const parsed = new X509Certificate(cert);
    if (!parsed.checkPrivateKey(createPrivateKey(key))) return 'does not go with its key';
    const missing = hosts.find((host) =>
      isIP(host) ? !parsed.checkIP(host) : !parsed.checkHost(host.replace('*', 'any-name')),
    );
    if (missing) return `is not for ${missing}`;
    if (Date.parse(parsed.validFrom) > time) return `is not valid before ${parsed.validFrom}`;
    return Date.parse(parsed.validTo) < time ? `expired on ${parsed.validTo}` : undefined;
  } catch {
    return 'or its key is not PEM, or the key has a passphrase';
  }
}

function readPem(file: string): string {
  try {
    return readFileSync(file, 'utf8');
  } catch (error) {
    throw unusable(`${file} cannot be read: ${messageOf(error)}`);
  }
}

function unusable(message: string): TenderError {
  return new TenderError('Invalid', message, {
    next: 'Mend the files, or set "tls: none" in config.yaml to do without them.',
  });
}

async function storedAt(secrets: Secrets, path: string): Promise<Credential | undefined> {
  const [cert, key] = await Promise.all(['cert', 'key'].map((name) => secrets.get({ path, key: name })));
  return cert && key ? { cert, key } : undefined;
}

/** A crash between the two writes leaves a pair that does not match, which the next look replaces. */
async function keep(secrets: Secrets, path: string, credential: Credential): Promise<Certificate> {
  await Promise.all(Object.entries(credential).map(([key, value]) => secrets.put({ path, key }, value)));
  return described(path, credential);
}

function described(path: string, { cert }: Credential): Certificate {
  return { path, issuedAt: timestamp(Date.parse(new X509Certificate(cert).validFrom)) };
}

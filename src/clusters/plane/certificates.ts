import { generateKeyPairSync } from 'node:crypto';
import type { SecretRef } from '../../kinds/fields.ts';
import type { Secrets } from '../../vault/vault.ts';

/** A certificate and its private key, both PEM. */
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

/** The keys that a cluster keeps for life. Certificates made from them are made afresh at each start. */
export interface Identity {
  /** Signs the API server, its users and its nodes. */
  ca: Credential;
  /** Apart from `ca`, so that no node's certificate opens etcd. */
  etcdCa: Credential;
  serviceAccountKey: string;
}

export const vaultPathOf = (cluster: string) => `clusters/${cluster}`;

export function caRefOf(cluster: string): SecretRef {
  return { path: `${vaultPathOf(cluster)}/ca`, key: 'cert' };
}

/** The cluster's identity, which is made the first time that it is asked for. */
export async function identityOf(secrets: Secrets, cluster: string, now: number): Promise<Identity> {
  async function authority(name: string): Promise<Credential> {
    const path = `${vaultPathOf(cluster)}/${name}`;
    const key = await secrets.ensure({ path, key: 'key' }, newKey);
    const cert = await secrets.ensure({ path, key: 'cert' }, async () =>
      (await import('./x509.ts')).selfSign(`tender-${name}`, key, now),
    );
    return { cert, key };
  }
  const [ca, etcdCa, serviceAccountKey] = await Promise.all([
    authority('ca'),
    authority('etcd-ca'),
    secrets.ensure({ path: `${vaultPathOf(cluster)}/service-accounts`, key: 'key' }, newKey),
  ]);
  return { ca, etcdCa, serviceAccountKey };
}

export async function issue(ca: Credential, subject: Subject, now: number): Promise<Credential> {
  const key = newKey();
  return { key, cert: await (await import('./x509.ts')).sign(ca, subject, key, now) };
}

function newKey(): string {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  return privateKey.export({ type: 'pkcs8', format: 'pem' }).toString();
}

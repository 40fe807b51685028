import type { SecretRef } from '../../kinds/fields.ts';
import { authority, type Credential, newKey } from '../../vault/certificates.ts';
import type { Secrets } from '../../vault/vault.ts';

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
  const authorityOf = (name: string) =>
    authority(secrets, `${vaultPathOf(cluster)}/${name}`, `tender-${name}`, now);
  const [ca, etcdCa, serviceAccountKey] = await Promise.all([
    authorityOf('ca'),
    authorityOf('etcd-ca'),
    secrets.ensure({ path: `${vaultPathOf(cluster)}/service-accounts`, key: 'key' }, newKey),
  ]);
  return { ca, etcdCa, serviceAccountKey };
}

import { stringify } from 'yaml';
import { builtInKind } from '../../kinds/built-in.ts';
import type { Metadata, Resource } from '../../kinds/kind.ts';
import { GROUP } from '../../kinds/names.ts';
import { KubernetesStore } from '../../store/kubernetes-store.ts';
import type { Store } from '../../store/store.ts';
import { type Credential, issue } from '../../vault/certificates.ts';

export const WRITER = { manager: `${GROUP}/control-plane` };

const RBAC = 'rbac.authorization.k8s.io';

export const ClusterRoleBinding = builtInKind<Resource & { roleRef: object; subjects: object[] }>(
  `${RBAC}/v1`,
  'ClusterRoleBinding',
);

/** Tender's own way into a cluster, which no change to its roles can shut. The caller closes it. */
export async function openAsAdministrator(
  url: string,
  ca: Credential,
  now: number,
): Promise<KubernetesStore> {
  const credential = await issue(ca, { name: 'tender', group: 'system:masters', uses: ['clientAuth'] }, now);
  return new KubernetesStore({ url, ca: ca.cert, ...credential });
}

export async function bind(
  store: Store,
  metadata: Pick<Metadata, 'name' | 'labels' | 'annotations'>,
  role: string,
  subject: { kind: 'User' | 'Group'; name: string },
): Promise<void> {
  const binding = {
    metadata: { ...metadata, namespace: '' },
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role },
    subjects: [{ apiGroup: RBAC, ...subject }],
  };
  await store.apply(ClusterRoleBinding, binding, { ...WRITER, force: true });
}

export function kubeconfigText(name: string, server: string, ca: string, { cert, key }: Credential): string {
  const user = { 'client-certificate-data': base64(cert), 'client-key-data': base64(key) };
  return kubeconfigOf(name, { server, 'certificate-authority-data': base64(ca) }, user);
}

/** The text of a kubeconfig with one context. */
export function kubeconfigOf(name: string, cluster: object, user: object): string {
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name } }],
    'current-context': name,
  };
  return stringify(config, { lineWidth: 0 });
}

const base64 = (text: string) => Buffer.from(text).toString('base64');

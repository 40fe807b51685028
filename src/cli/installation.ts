// What an administrator installs on a Kubernetes API server, for Tender to keep its objects there.
import { crdOf, CUSTOM_KINDS } from '../kinds/crd.ts';
import { CLUSTER_RULES, REPLICA_RULES, WORKSPACE_RULE } from '../kinds/rbac.ts';
import { IN_CLUSTER } from '../kinds/store-choice.ts';

const NAME = 'tender';
const RBAC = 'rbac.authorization.k8s.io';
const HOME = '/var/lib/tender';
const MONITOR_PORT = 9464;
/** The user `node` of Node's own images. */
const USER = 1000;

export function crds(namespace: string): object[] {
  return CUSTOM_KINDS.map((kind) => crdOf(kind, namespace));
}

export function rbac(namespace: string): object[] {
  const account = { kind: 'ServiceAccount', name: NAME, namespace };
  const grant = (kind: string, metadata: { name: string; namespace?: string }, rules: object[]) => [
    { apiVersion: `${RBAC}/v1`, kind, metadata, rules },
    {
      apiVersion: `${RBAC}/v1`,
      kind: `${kind}Binding`,
      metadata,
      roleRef: { apiGroup: RBAC, kind, name: metadata.name },
      subjects: [account],
    },
  ];
  return [
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } },
    { apiVersion: 'v1', kind: account.kind, metadata: { name: NAME, namespace } },
    ...grant('ClusterRole', { name: NAME }, [...CLUSTER_RULES, WORKSPACE_RULE]),
    ...grant('Role', { name: NAME, namespace }, REPLICA_RULES),
  ];
}

/** One daemon, with its home on a volume. A home has one daemon at a time, so the old pod goes first. */
export function deployment(namespace: string, image: string): object[] {
  const labels = { 'app.kubernetes.io/name': NAME };
  const metadata = { name: NAME, namespace, labels };
  const probe = (path: string) => ({ httpGet: { path, port: 'monitor' }, timeoutSeconds: 5 });
  const container = {
    name: NAME,
    image,
    command: ['tender', 'up', '--foreground', '--kubeconfig', IN_CLUSTER],
    env: [
      { name: 'TENDER_HOME', value: `${HOME}/home` },
      { name: 'TENDER_CACHE', value: `${HOME}/cache` },
      // Guests need rights that this pod lacks.
      { name: 'TENDER_BIDDERS', value: '0' },
      { name: 'TENDER_MONITOR', value: `0.0.0.0:${MONITOR_PORT}` },
    ],
    envFrom: [
      { configMapRef: { name: NAME, optional: true } },
      { secretRef: { name: NAME, optional: true } },
    ],
    ports: [{ name: 'monitor', containerPort: MONITOR_PORT }],
    startupProbe: { ...probe('/livez'), periodSeconds: 2, failureThreshold: 60 },
    livenessProbe: probe('/livez'),
    readinessProbe: probe('/readyz'),
    resources: { requests: { cpu: '100m', memory: '256Mi' } },
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
    volumeMounts: [
      { name: 'home', mountPath: HOME },
      { name: 'tmp', mountPath: '/tmp' },
    ],
  };
  const pod = {
    serviceAccountName: NAME,
    // A Service named "tender" would set TENDER_PORT, which is one of our settings.
    enableServiceLinks: false,
    securityContext: {
      runAsNonRoot: true,
      runAsUser: USER,
      fsGroup: USER,
      fsGroupChangePolicy: 'OnRootMismatch',
      seccompProfile: { type: 'RuntimeDefault' },
    },
    containers: [container],
    volumes: [
      { name: 'home', persistentVolumeClaim: { claimName: NAME } },
      { name: 'tmp', emptyDir: {} },
    ],
  };
  return [
    {
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata,
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '10Gi' } } },
    },
    {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata,
      spec: {
        replicas: 1,
        strategy: { type: 'Recreate' },
        selector: { matchLabels: labels },
        template: { metadata: { labels }, spec: pod },
      },
    },
  ];
}

// The fields that we use of a tenant's own kinds. An object that has no namespace has the namespace ''.
import { builtInKind } from '../kinds/built-in.ts';
import type { Resource } from '../kinds/kind.ts';

export type Labels = Partial<Record<string, string>>;

/** Quantities such as `250m` or `1Gi`, by the name of the resource. */
export type Quantities = Partial<Record<string, string>>;

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

export interface LabelSelector {
  matchLabels?: Labels;
  matchExpressions?: Requirement[];
}

export interface PodAffinityTerm {
  topologyKey: string;
  labelSelector?: LabelSelector;
  namespaces?: string[];
  namespaceSelector?: LabelSelector;
}

export interface Taint {
  key: string;
  value?: string;
  effect: string;
}

export interface Resources {
  requests?: Quantities;
  limits?: Quantities;
}

export interface Container {
  name: string;
  resources?: Resources;
  restartPolicy?: string;
  ports?: { containerPort: number; hostPort?: number; hostIP?: string; protocol?: string }[];
}

interface Demanded<T> {
  requiredDuringSchedulingIgnoredDuringExecution?: T;
}

export interface PodSpec {
  containers: Container[];
  initContainers?: Container[];
  resources?: Resources;
  overhead?: Quantities;
  resourceClaims?: { name: string }[];
  volumes?: { name: string; persistentVolumeClaim?: { claimName: string }; hostPath?: object }[];
  hostNetwork?: boolean;
  nodeName?: string;
  nodeSelector?: Labels;
  priority?: number;
  terminationGracePeriodSeconds?: number;
  schedulerName?: string;
  schedulingGates?: { name: string }[];
  tolerations?: (Partial<Taint> & { operator?: string })[];
  affinity?: {
    nodeAffinity?: Demanded<{
      nodeSelectorTerms: { matchExpressions?: Requirement[]; matchFields?: Requirement[] }[];
    }>;
    podAffinity?: Demanded<PodAffinityTerm[]>;
    podAntiAffinity?: Demanded<PodAffinityTerm[]>;
  };
  topologySpreadConstraints?: {
    topologyKey: string;
    maxSkew: number;
    minDomains?: number;
    whenUnsatisfiable: string;
    labelSelector?: LabelSelector;
  }[];
}

interface ContainerStatus {
  image?: string;
  state?: { waiting?: { reason?: string; message?: string } };
}

export interface Pod extends Resource {
  spec: PodSpec;
  status?: {
    phase?: string;
    conditions?: Condition[];
    nominatedNodeName?: string;
    initContainerStatuses?: ContainerStatus[];
    containerStatuses?: ContainerStatus[];
  };
}

export interface DaemonSet extends Resource {
  spec: { template: { metadata?: { labels?: Labels }; spec: PodSpec } };
}

export interface PersistentVolumeClaim extends Resource {
  spec: { storageClassName?: string; volumeName?: string };
}

export interface PodDisruptionBudget extends Resource {
  /** With no selector it covers no pod, and with an empty one all of its namespace. */
  spec: { selector?: LabelSelector };
  status?: { disruptionsAllowed?: number; currentHealthy?: number; desiredHealthy?: number };
}

export interface TenantNode extends Resource {
  spec?: { unschedulable?: boolean; taints?: Taint[]; podCIDR?: string };
  status?: {
    capacity?: Quantities;
    allocatable?: Quantities;
    conditions?: Condition[];
    addresses?: { type: string; address: string }[];
  };
}

export interface CertificateSigningRequest extends Resource {
  /** `request` is PEM, in base64. */
  spec: { request: string; signerName: string; username?: string; groups?: string[]; usages?: string[] };
  status?: { conditions?: Condition[]; certificate?: string };
}

export interface Secret extends Resource {
  type?: string;
  data?: Record<string, string>;
  stringData?: Record<string, string>;
}

export interface TenantEvent extends Resource {
  involvedObject: { apiVersion: string; kind: string; namespace?: string; name: string; uid: string };
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  source?: { component: string };
  count?: number;
  firstTimestamp?: string;
  lastTimestamp?: string;
}

export const Pod = builtInKind<Pod>('v1', 'Pod');
export const DaemonSet = builtInKind<DaemonSet>('apps/v1', 'DaemonSet');
export const PersistentVolumeClaim = builtInKind<PersistentVolumeClaim>('v1', 'PersistentVolumeClaim');
export const PodDisruptionBudget = builtInKind<PodDisruptionBudget>('policy/v1', 'PodDisruptionBudget');
export const TenantNode = builtInKind<TenantNode>('v1', 'Node');
export const Secret = builtInKind<Secret>('v1', 'Secret');
export const TenantEvent = builtInKind<TenantEvent>('v1', 'Event');
export const CertificateSigningRequest = builtInKind<CertificateSigningRequest>(
  'certificates.k8s.io/v1',
  'CertificateSigningRequest',
);

export function isReady(node: TenantNode): boolean {
  return node.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
}

export function isFinished({ status }: Pod): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/** The uid of the DaemonSet that a pod belongs to. */
export function daemonSetOf({ metadata }: Pod): string | undefined {
  return metadata.ownerReferences?.find(({ kind, controller }) => controller && kind === 'DaemonSet')?.uid;
}

/** Whether a pod is a reason to have a node. The pods that come with every node are not. */
export function isWork(pod: Pod): boolean {
  return !isFinished(pod) && !daemonSetOf(pod) && !pod.metadata.annotations?.['kubernetes.io/config.mirror'];
}

/** As `kubectl taint` takes one. */
export function taintText({ key, value, effect }: Taint): string {
  return `${key}${value ? `=${value}` : ''}:${effect}`;
}

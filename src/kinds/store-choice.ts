// Clients need these too, so nothing here may load zod.

/** In place of a kubeconfig: the service account of the pod that we run in. */
export const IN_CLUSTER = 'in-cluster';
/** In place of a kubeconfig: the embedded store. */
export const EMBEDDED = 'none';

/** Where Tender's account, Leases and Deployment are, unless another namespace is named. */
export const SYSTEM_NAMESPACE = 'tender-system';

/** Where a home is asked to keep its objects. */
export interface StoreChoice {
  /** An absolute path, or one of the two words above. */
  kubeconfig: string;
  /** Default: the file's current one. */
  context?: string;
}

/** The API server that a daemon keeps its objects on. */
export interface KubernetesInfo extends StoreChoice {
  url: string;
  /** Where Tender may keep Leases. */
  namespace: string;
}

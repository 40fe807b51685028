import * as z from '../host/zod.ts';
import type { Kind, Resource } from './kind.ts';

/** One of Kubernetes' own kinds. Its schema accepts anything, since the API server does the validating. */
export function builtInKind<T extends Resource>(
  apiVersion: string,
  kind: string,
): Kind<T, Omit<T, keyof Resource>> {
  const plural = `${kind.toLowerCase()}s`;
  const description = `A ${kind} of Kubernetes.`;
  return { apiVersion, kind, plural, shortNames: [], description, schema: z.custom<T>(), columns: {} };
}

export interface Lease extends Resource {
  spec: { holderIdentity?: string; leaseDurationSeconds?: number; renewTime?: string };
}
export const Lease = builtInKind<Lease>('coordination.k8s.io/v1', 'Lease');

export interface ConfigMap extends Resource {
  data?: Partial<Record<string, string>>;
}
export const ConfigMap = builtInKind<ConfigMap>('v1', 'ConfigMap');

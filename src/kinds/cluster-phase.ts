import type { Cluster } from './cluster.ts';

/** The reason of its `Ready` condition, unless that is about an earlier spec. */
export function reasonOf({ metadata, status }: Cluster): string | undefined {
  if (status.observedGeneration !== metadata.generation) return undefined;
  return status.conditions?.find(({ type }) => type === 'Ready')?.reason;
}

/** A stopped cluster has no process, and needs no daemon. */
export function isStopped(cluster: Cluster): boolean {
  return !cluster.metadata.deletionTimestamp && reasonOf(cluster) === 'Stopped';
}

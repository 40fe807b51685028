import { isStopped, reasonOf } from '../../../src/kinds/cluster-phase.ts';
import type { Cluster } from '../../../src/kinds/cluster.ts';
import type { Node } from '../../../src/kinds/node.ts';

/** Its phase, but what was asked for shows at once, and a stopped cluster is no failure. */
export function phaseOf(cluster: Cluster): string {
  if (cluster.metadata.deletionTimestamp) return 'Deleting';
  if (!cluster.spec.running) return isStopped(cluster) ? 'Stopped' : 'Stopping';
  const starting =
    cluster.status.phase === 'Initializing' || (!reasonOf(cluster) && cluster.status.phase !== 'Ready');
  return starting ? 'Starting' : cluster.status.phase;
}

export function nodesOf({ metadata }: Cluster, nodes: Node[] = []): Node[] {
  return nodes.filter(({ spec }) => spec.clusterRef.name === metadata.name);
}

/** "2 of 10": those that have joined, of the most that it may have. */
export function nodeCount(cluster: Cluster, nodes?: Node[]): string {
  const joined = nodesOf(cluster, nodes).filter(({ status }) => status.joinedAt && status.phase !== 'Ended');
  return `${joined.length} of ${cluster.spec.maxNodes}`;
}

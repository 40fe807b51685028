import { XrpcError } from '../../atproto/xrpc.ts';
import { isOurs } from '../../control/runtime.ts';
import { MINUTE } from '../../host/clock.ts';
import type { Cluster } from '../../kinds/cluster.ts';
import type { Gateway } from '../context.ts';
import { serverOf } from './address.ts';

const USUAL_TEARDOWN = 2 * MINUTE;
const RETRY_SECONDS = 2;

class Initializing extends XrpcError {
  override response(): Response {
    const response = super.response();
    response.headers.set('retry-after', String(RETRY_SECONDS));
    return response;
  }
}

/** Right after a write, the status is still about what was wanted before it. */
export function phaseOf({ metadata, spec, status }: Cluster): Cluster['status']['phase'] {
  if (metadata.deletionTimestamp) return 'Draining';
  if (!spec.running) return 'Unavailable';
  return status.conditions?.some(({ reason }) => reason === 'Stopped') ? 'Initializing' : status.phase;
}

export function viewOf({ url, runtime }: Gateway, cluster: Cluster) {
  const { name, uid, deletionTimestamp } = cluster.metadata;
  return {
    name,
    phase: phaseOf(cluster),
    running: cluster.spec.running,
    instance: uid,
    teardownBlocked:
      !!deletionTimestamp && runtime.clock.now() - Date.parse(deletionTimestamp) > USUAL_TEARDOWN,
    server: serverOf(url, cluster.metadata),
    publishInfra: cluster.spec.publishInfra ?? false,
  };
}

export function refuseIfDraining({ metadata }: Cluster): void {
  if (metadata.deletionTimestamp)
    throw new XrpcError(409, 'ClusterDraining', `the cluster "${metadata.name}" is being deleted`);
}

export function refuseUnlessServing({ runtime }: Gateway, cluster: Cluster): void {
  const [it, phase] = [`the cluster "${cluster.metadata.name}"`, phaseOf(cluster)];
  refuseIfDraining(cluster);
  if (!cluster.spec.running)
    throw new XrpcError(
      409,
      'ClusterNotRunning',
      `${it} is stopped: start it with controlPlaneUp, or in the console`,
    );
  if (phase === 'Initializing')
    throw new Initializing(429, 'ClusterInitializing', `${it} is starting: try again in ${RETRY_SECONDS} s`);
  if (phase !== 'Ready') throw unavailable(cluster);
  if (!isOurs(runtime, cluster))
    throw new XrpcError(
      503,
      'ClusterUnavailable',
      `${it} runs on another host than the gateway: tell its operator`,
    );
}

/** The status has more to say, but about the operator's host. */
export function unavailable({ metadata }: Cluster, cause?: unknown): XrpcError {
  const message = `the control plane of "${metadata.name}" does not answer: try again, or tell the gateway's operator`;
  return new XrpcError(503, 'ClusterUnavailable', message, { cause });
}

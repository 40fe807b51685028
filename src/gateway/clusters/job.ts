import { XrpcError } from '../../atproto/xrpc.ts';
import type { Condition } from '../../clusters/kubernetes.ts';
import * as z from '../../host/zod.ts';
import { dnsLabel, name as objectName } from '../../kinds/fields.ts';
import type { Resource } from '../../kinds/kind.ts';
import { type KubernetesClient, statusOf } from '../../store/kubernetes-client.ts';

const MAX_LOG_BYTES = 64 * 1024;
/** A server cuts a log from its start, so more is read to find the end. */
const LOG_BYTES_READ = 4 * 2 ** 20;
const MAX_PODS = 500;
const MAX_LOGS = 32;

export const JobParams = z.object({
  namespace: dnsLabel,
  name: objectName,
  tailLines: z
    .string()
    .regex(/^\d+$/, 'expected a whole number')
    .transform(Number)
    .pipe(z.int().max(5000))
    .default(100),
});

export interface JobStatus {
  active?: number;
  succeeded?: number;
  failed?: number;
  startTime?: string;
  completionTime?: string;
  conditions?: Condition[];
}

interface ContainerStatus {
  name: string;
  state?: {
    waiting?: { reason?: string };
    running?: object;
    terminated?: { reason?: string; exitCode: number };
  };
}

interface Pod extends Resource {
  spec: { nodeName?: string; initContainers?: { name: string }[]; containers: { name: string }[] };
  status?: {
    phase?: string;
    initContainerStatuses?: ContainerStatus[];
    containerStatuses?: ContainerStatus[];
  };
}

interface Container {
  name: string;
  state: 'Waiting' | 'Running' | 'Terminated';
  reason?: string;
  exitCode?: number;
  log?: string;
  logError?: string;
}

export function jobPhase({ conditions = [], active = 0 }: JobStatus): string {
  const holds = (...types: string[]) =>
    conditions.some(({ type, status }) => status === 'True' && types.includes(type));
  if (holds('Complete', 'SuccessCriteriaMet')) return 'Succeeded';
  if (holds('Failed', 'FailureTarget')) return 'Failed';
  return active > 0 ? 'Running' : 'Pending';
}

export async function getJob(
  client: KubernetesClient,
  { namespace, name, tailLines }: z.output<typeof JobParams>,
) {
  const { metadata, status = {} } = await client
    .json<Resource & { status?: JobStatus }>(`/apis/batch/v1/namespaces/${namespace}/jobs/${name}`)
    .catch((error: unknown) => {
      if (statusOf(error).code !== 404) throw error;
      throw new XrpcError(404, 'ObjectNotFound', `the namespace "${namespace}" has no Job "${name}"`);
    });
  const path = `/api/v1/namespaces/${namespace}/pods`;
  const { items } = await client.json<{ items: Pod[] }>(path, {
    query: { labelSelector: `batch.kubernetes.io/controller-uid=${metadata.uid}`, limit: MAX_PODS },
  });
  const pods = items
    .toSorted((a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp))
    .map((pod) => ({
      name: pod.metadata.name,
      phase: pod.status?.phase ?? 'Pending',
      node: pod.spec.nodeName,
      containers: containersOf(pod),
    }));

  let logs = 0;
  for (const pod of tailLines > 0 ? pods.toReversed() : []) {
    for (const container of pod.containers.filter(({ state }) => state !== 'Waiting')) {
      const query = { container: container.name, tailLines, limitBytes: LOG_BYTES_READ };
      try {
        if (++logs > MAX_LOGS)
          container.logError = `only the newest ${MAX_LOGS} logs are read: use kubectl logs`;
        else container.log = endOf(await client.text(`${path}/${pod.name}/log`, { query }));
      } catch (error) {
        container.logError = statusOf(error).message?.slice(0, 1000) ?? 'its node did not send the log';
      }
    }
  }

  const { active = 0, succeeded = 0, failed = 0, startTime, completionTime } = status;
  const conditions = (status.conditions ?? []).map((each) => ({
    type: each.type,
    status: each.status,
    reason: each.reason,
    message: each.message,
  }));
  const counts = { active, succeeded, failed };
  return {
    namespace,
    name,
    uid: metadata.uid,
    phase: jobPhase(status),
    ...counts,
    startTime,
    completionTime,
    conditions,
    pods,
  };
}

function containersOf({ spec, status }: Pod): Container[] {
  const statuses = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return [...(spec.initContainers ?? []), ...spec.containers].map(({ name }) => {
    const { waiting, running, terminated } = statuses.find((each) => each.name === name)?.state ?? {};
    if (terminated)
      return { name, state: 'Terminated', reason: terminated.reason, exitCode: terminated.exitCode };
    return running ? { name, state: 'Running' } : { name, state: 'Waiting', reason: waiting?.reason };
  });
}

/** The last whole characters that fit. */
export function endOf(log: string): string {
  const bytes = Buffer.from(log).subarray(-MAX_LOG_BYTES);
  const start = bytes.findIndex((byte) => byte >> 6 !== 0b10);
  return bytes.toString('utf8', Math.max(0, start));
}

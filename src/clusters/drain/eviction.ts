import { hasReason, messageOf } from '../../host/errors.ts';
import type { KubernetesClient } from '../../store/kubernetes-client.ts';
import type { Pod } from '../kubernetes.ts';

/** Asks the Eviction API to end a pod. Resolves to the server's words if it refuses: a budget or a webhook can. */
export async function requestEviction(
  client: KubernetesClient,
  { metadata: { namespace, name, uid } }: Pod,
  gracePeriodSeconds: number,
): Promise<string | undefined> {
  const body = {
    apiVersion: 'policy/v1',
    kind: 'Eviction',
    metadata: { namespace, name },
    // A StatefulSet's next pod has the same name.
    deleteOptions: { preconditions: { uid }, gracePeriodSeconds },
  };
  try {
    await client.text(`/api/v1/namespaces/${namespace}/pods/${name}/eviction`, { method: 'POST', body });
    return undefined;
  } catch (error) {
    if (hasReason(error, 'Unreachable')) throw error;
    return hasReason(error, 'NotFound') ? undefined : messageOf(error);
  }
}

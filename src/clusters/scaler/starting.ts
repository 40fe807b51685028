import { isWork, type Pod } from '../kubernetes.ts';
import type { Decision } from './types.ts';

const NO_IMAGE = ['ErrImagePull', 'ImagePullBackOff', 'ErrImageNeverPull'];

/** What a kubelet says goes into the cluster's status, which must stay small enough to store. */
const clip = (text = '') => text.slice(0, 256);

/** The pods that have their node, and what the kubelet says each still waits for. */
export function startingPods(pods: readonly Pod[]): Decision['waiting'] {
  return pods.flatMap((pod) => {
    const { nodeName: node } = pod.spec;
    const { phase, initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
    if (!node || phase !== 'Pending' || pod.metadata.deletionTimestamp || !isWork(pod)) return [];
    const stuck = [...initContainerStatuses, ...containerStatuses].find(({ state }) => state?.waiting);
    const { reason = 'Starting', message: said } = stuck?.state?.waiting ?? {};
    const why = NO_IMAGE.includes(reason)
      ? {
          message: `${node} does not have the image ${clip(stuck?.image)}, and nodes reach no registry`,
          next: 'Create the cluster with --preload IMAGE.tar, and do not let the pull policy be Always, as it is for the tag "latest".',
        }
      : { message: `the kubelet of ${node} ${said ? `says: ${clip(said)}` : 'is starting it'}` };
    return [{ pod, node, reason: clip(reason), hopeless: false, ...why }];
  });
}

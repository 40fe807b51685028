import { formatDuration, formatSize, MiB } from '../../kinds/quantity.ts';
import type { Pod } from '../kubernetes.ts';
import type { Amounts } from './amounts.ts';
import { labelsOfNewNode } from './bin.ts';
import type { Size } from './sizes.ts';
import type { Why } from './types.ts';

// No message holds a countdown or a count of pods, so that one wait makes one event.

const wait = (reason: string, message: string, rest?: Partial<Why>): Why => ({
  reason,
  message,
  hopeless: false,
  ...rest,
});
const never = (reason: string, message: string, next: string) =>
  wait(reason, message, { next, hopeless: true });

const bytes = (amount: number) => (amount > 0 ? formatSize(Math.ceil(amount / MiB) * MiB) : '0');
const sizeText = ({ cpus, mem, disk }: Size) =>
  `${cpus} CPU, ${bytes(mem)} of memory and ${bytes(disk)} of disk`;
const describe = ({ metadata }: Pod) => `kubectl describe pod -n ${metadata.namespace} ${metadata.name}`;

export const why = {
  renting: (size: Size) => wait('Renting', `renting a node with ${sizeText(size)}`),
  nodeComing: (node: string) => wait('NodeComing', `node ${node} is on its way`, { node }),
  scheduling: (node: string) =>
    wait('Scheduling', `waiting for the scheduler to put it on ${node}`, { node }),
  backoff: () => wait('Backoff', 'the last node failed, so the next is rented after a pause'),
  maxNodes: (limit: number) =>
    wait('MaxNodes', `no node has room for it, and the cluster is at its limit of ${limit}`, {
      next: "Raise the cluster's maxNodes, or wait for other pods to end.",
    }),
  noBidders: () =>
    wait('NoBidders', 'no bidder offers a node now', {
      next: 'To see what the backends of a local bidder lack: tender why bidder/local-1',
    }),
  podAffinity: (hopeless: boolean) =>
    wait('PodAffinity', 'it must share a node with other pods, and no node has both them and room for it', {
      next: 'Start those pods, or relax its podAffinity.',
      hopeless,
    }),

  tooLarge: ({ cpu, mem, disk }: Amounts, largest: Size) =>
    never(
      'TooLarge',
      `it requests ${sizeText({ cpus: cpu / 1000, mem, disk })}. No offer has that much beside a node's own ` +
        `programs and DaemonSets: the largest is ${sizeText(largest)}`,
      'Lower its requests, or add a bidder with larger machines.',
    ),
  specialResource: (name: string) =>
    never('NoSuchResource', `it requests ${name}, which rented nodes do not have`, 'Remove that request.'),
  labels: () =>
    never(
      'NoMatchingNode',
      'its nodeSelector, affinity or topology spread needs a label that a new node does not have',
      `Use only these: ${Object.entries(labelsOfNewNode('NAME'))
        .filter(([key]) => !key.startsWith('beta.'))
        .map(([key, value]) => `${key}=${value}`)
        .join(', ')}`,
    ),
  daemonConflict: () =>
    never(
      'DaemonSetConflict',
      'its host ports or anti-affinity conflict with a DaemonSet that runs on every new node',
      'Change the pod or the DaemonSet.',
    ),
  volume: (claim: string) =>
    never(
      'UnboundVolume',
      `its PersistentVolumeClaim ${claim} is missing, or has neither a volume nor a storage class`,
      'Create the claim and a PersistentVolume for it, or use an emptyDir.',
    ),
  noSuchNode: (name: string) =>
    never('NoSuchNode', `its nodeName is ${name}, which is no node of this cluster`, 'Remove spec.nodeName.'),
  refused: (pod: Pod, patienceMs: number) =>
    never(
      'SchedulerRefused',
      `an empty node of the size that it asks for waited ${formatDuration(patienceMs)}, and the scheduler did not put it there`,
      `See why with: ${describe(pod)}. Then mend it and create it again.`,
    ),
};

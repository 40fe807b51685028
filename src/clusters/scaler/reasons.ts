import { keyText } from '../../kinds/kind.ts';
import { formatDuration, formatSize, MiB, type Size } from '../../kinds/quantity.ts';
import { type Labels, type Pod, type Taint, taintText } from '../kubernetes.ts';
import type { Amounts } from './amounts.ts';
import { labelsOfNewNode } from './bin.ts';
import type { Headroom } from './catalog.ts';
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

const LIMITS = {
  nodes: { reason: 'MaxNodes', field: 'maxNodes' },
  cpus: { reason: 'MaxCpus', field: 'maxCpus' },
  mem: { reason: 'MaxMem', field: 'maxMem' },
};

/** Whether it would be mended by another node's going. */
export const isLimit = ({ reason }: Why) => Object.values(LIMITS).some((limit) => limit.reason === reason);

/** Whether a change on the market would mend it. */
export const awaitsOffer = ({ reason }: Why) => ['NoBidders', 'NoSuchSize', 'TooLarge'].includes(reason);

const requestText = ({ cpu, mem, disk }: Amounts) => sizeText({ cpus: cpu / 1000, mem, disk });

export const why = {
  renting: (size: Size) => wait('Renting', `renting a node with ${sizeText(size)}`),
  nodeComing: (node: string) => wait('NodeComing', `node ${node} is on its way`, { node }),
  scheduling: (node: string) =>
    wait('Scheduling', `waiting for the scheduler to put it on ${node}`, { node }),
  backoff: () => wait('Backoff', 'the last node failed, so the next is rented after a pause'),
  limit(which: keyof Headroom, { nodes, cpus, mem }: Headroom): Why {
    const limit = which === 'mem' ? `${bytes(mem)} of memory` : which === 'cpus' ? `${cpus} CPU` : nodes;
    return wait(LIMITS[which].reason, `another node would take the cluster over its limit of ${limit}`, {
      next: `Raise the cluster's ${LIMITS[which].field}, or wait for other pods to end.`,
    });
  },
  noPinnedBidders: () =>
    wait('NoBidders', "none of the cluster's bidderDids offers a node now", {
      next: 'Add a bidder to that list, or remove the list. To see who sells: tender bidders',
    }),
  allDenied: () =>
    wait('NoBidders', 'every bidder that offers a node is denied', {
      next: "Take one off the cluster's denyBidderDids, or find another. To see who sells: tender bidders",
    }),
  noSuchSize: () =>
    wait('NoSuchSize', "no bidder offers a node as large as any of the cluster's nodeSizes", {
      next: 'Add a smaller size to that list. To see what is on offer: tender bidders',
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

  tooLarge: (requests: Amounts, largest: Size, isListed: boolean) =>
    never(
      'TooLarge',
      `it requests ${requestText(requests)}. No ${isListed ? 'allowed size on offer' : 'offer'} has that much beside ` +
        `a node's own programs and DaemonSets: the largest is ${sizeText(largest)}`,
      `Lower its requests, or add ${isListed ? "a larger size to the cluster's nodeSizes" : 'a bidder with larger machines'}.`,
    ),
  overLimit: (requests: Amounts) =>
    never(
      'OverLimit',
      `it requests ${requestText(requests)}, and the cluster's limits leave no room for a node that large`,
      "Lower its requests, or raise the cluster's maxCpus or maxMem.",
    ),
  taint: (taint: Taint) =>
    never(
      'Untolerated',
      `it does not tolerate ${taintText(taint)}, which every node has`,
      "Give it a toleration, or take the taint off the cluster's nodeTaints.",
    ),
  specialResource: (name: string) =>
    never('NoSuchResource', `it requests ${name}, which rented nodes do not have`, 'Remove that request.'),
  labels: (added: Labels) =>
    never(
      'NoMatchingNode',
      'its nodeSelector, affinity or topology spread needs a label that a new node does not have',
      `Add it to the cluster's nodeLabels, or use only these: ${Object.entries({
        ...labelsOfNewNode('NAME'),
        ...added,
      })
        .filter(([key]) => !key.startsWith('beta.'))
        .slice(0, 12)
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

/** What is said of nodes, where no pod waits. */
export const notice = {
  belowMinimum: (minNodes: number, cause: Why): Why => ({
    ...cause,
    message: `the cluster is short of its minNodes (${minNodes}): ${cause.message}`,
  }),
  notReplaced: (node: string, cause: Why, pod?: Pod): Why => ({
    ...cause,
    message:
      `the contract of ${node} ends soon, and ${pod ? `pod ${keyText(pod.metadata)} has nowhere to go` : 'nothing replaces it'}: ` +
      `${cause.message}${isLimit(cause) ? '. So the old node goes before the new one comes' : ''}`,
  }),
  kept: (node: string, cause: string) => wait('Kept', `${node} is underused, but ${cause}`),
};

import { timestamp } from '../../host/clock.ts';
import type { Cluster, ScalerState } from '../../kinds/cluster.ts';
import { keyText } from '../../kinds/kind.ts';
import { MAX_SLOT } from '../../kinds/node-network.ts';
import type { Node } from '../../kinds/node.ts';
import { writtenSize } from '../../kinds/quantity.ts';
import { labelsFor, nodeName } from '../names.ts';
import { biddersToAvoid } from './setbacks.ts';
import type { Decision } from './types.ts';

const MAX_LISTED = 20;

export const FRESH: ScalerState = {
  nextNode: 1,
  failures: 0,
  denials: [],
  counted: [],
  idleSince: {},
  underusedSince: {},
  drainingSince: {},
  refused: {},
  waiting: [],
  notices: [],
};

/** The Node records for what a decision rents, as far as there are free slots. */
export function ordersFor(
  { metadata }: Cluster,
  { rent }: Decision,
  nodes: readonly Node[],
  state: ScalerState,
) {
  const taken = new Set(nodes.map(({ spec }) => spec.slot));
  const free = Array.from({ length: MAX_SLOT }, (_, index) => index + 1).filter((slot) => !taken.has(slot));
  return rent.slice(0, free.length).map(({ size, bidders }, index) => ({
    metadata: {
      namespace: metadata.namespace,
      name: nodeName(metadata, state.nextNode + index),
      labels: labelsFor(metadata),
    },
    spec: {
      clusterRef: { name: metadata.name },
      size: writtenSize(size),
      slot: free[index] as number,
      denyBidderDids: biddersToAvoid(state, bidders),
    },
  }));
}

/** What the next decision needs to know of this one, and what `tender why` shows. */
export function stateAfter(
  state: ScalerState,
  { idle, underused, drain, pausedUntil, refused, waiting, notices }: Decision,
  rented: number,
  now: number,
): ScalerState {
  // One pod for each reason comes first, so that a crowd hides no cause.
  const firsts = new Map(waiting.map((each) => [`${each.reason} ${each.node}`, each]));
  const listed = [...new Set([...firsts.values(), ...waiting])].slice(0, MAX_LISTED);
  const timed = (names: string[], earlier: Record<string, string>) =>
    Object.fromEntries(names.map((name) => [name, earlier[name] ?? timestamp(now)]));
  const consolidates = drain.some(({ name, reason }) => reason === 'Underused' && !state.drainingSince[name]);
  return {
    ...state,
    nextNode: state.nextNode + rented,
    idleSince: timed(idle, state.idleSince),
    underusedSince: timed(underused, state.underusedSince),
    drainingSince: timed(
      drain.map(({ name }) => name),
      state.drainingSince,
    ),
    consolidatedAt: consolidates ? timestamp(now) : state.consolidatedAt,
    consolidationPausedUntil: pausedUntil === undefined ? undefined : timestamp(pausedUntil),
    notices: notices.slice(0, MAX_LISTED).map(({ reason, message, next }) => ({ reason, message, next })),
    refused: Object.fromEntries(Object.entries(refused).map(([uid, until]) => [uid, timestamp(until)])),
    waiting: listed.map(({ pod, reason, message, next, node }) => ({
      pod: keyText(pod.metadata),
      reason,
      message,
      next,
      node,
    })),
  };
}

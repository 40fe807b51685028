import * as z from '../host/zod.ts';
import { machineSize } from './bid.ts';
import { commonStatus, did, localRef, name, next, secretRef, strongRef, time } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { MAX_SLOT } from './node-network.ts';

const placement = {
  clusterRef: localRef,
  size: z.strictObject(machineSize),
  slot: z
    .int()
    .min(1)
    .max(MAX_SLOT)
    .describe("Fixes the node's address and its pods' subnet, within its cluster."),
  denyBidderDids: z.array(did).max(256).optional(),
};

const ending = z.strictObject({
  reason: z.string(),
  message: z.string(),
  bidder: did.optional(),
  at: time,
});

const drainReason = z.enum(['Idle', 'Underused', 'Expiring']);
/** Why a node that has work is drained. */
export type DrainReason = Exclude<z.output<typeof drainReason>, 'Idle'>;

const drain = z.strictObject({
  reason: z.enum([...drainReason.options, 'Deleted']),
  since: time.describe('When the node was cordoned.'),
  blockedSince: time.optional().describe('Since when every eviction has been refused.'),
  daemons: z
    .array(z.string())
    .optional()
    .describe('The uids of the DaemonSet pods to end, once the work has gone.'),
});
export type Drain = z.output<typeof drain>;

export const Node = defineKind({
  kind: 'Node',
  plural: 'nodes',
  description: "Tender's record of one node of a cluster. It is written before anything is rented.",
  fields: {
    spec: z.strictObject({
      ...placement,
      drain: drainReason
        .optional()
        .describe('Set by the scaler for as long as the node is to be emptied and released.'),
    }),
    status: z
      .strictObject({
        phase: z.enum(['Pending', 'Running', 'Ended', 'Draining']).default('Pending'),
        ...commonStatus,
        reason: z.string().optional(),
        next,
        claimed: z.boolean().optional().describe('Whether its claim has been written.'),
        joinedAt: time.optional(),
        receipt: strongRef
          .optional()
          .describe('The receipt that it joined under. Only that rental can be adopted.'),
        ending: ending.optional().describe('Why it failed, or was lost.'),
        drain: drain.optional().describe('How far its pods have been moved off it.'),
        drainFailure: z
          .strictObject({ message: z.string(), at: time })
          .optional()
          .describe('Why its last drain was backed out.'),
      })
      .prefault({}),
  },
  mutable: ['drain'],
  columns: {
    Cluster: ({ spec }) => spec.clusterRef.name,
    Phase: ({ status }) => status.phase,
    Size: ({ spec: { size } }) => `${size.cpus}cpu/${size.mem}/${size.disk}`,
    Reason: ({ status }) => status.reason,
    Message: ({ status }) => status.message,
  },
});
export type Node = ObjectOf<typeof Node>;

export const NodeClaim = defineKind({
  kind: 'NodeClaim',
  plural: 'nodeclaims',
  shortNames: ['claim', 'claims'],
  description: 'The wish for one machine that joins a cluster as a node.',
  fields: {
    spec: z.strictObject({
      ...placement,
      nodeName: name,
      tokenRef: secretRef.describe('The bootstrap token, which is revoked on join or release.'),
      serverCARef: secretRef,
      adoptJoinedNode: strongRef
        .optional()
        .describe('Rent nothing, but take over the rental with this receipt.'),
    }),
    status: z
      .strictObject({
        phase: z
          .enum([
            'Pending',
            'Bidding',
            'Provisioning',
            'Adopting',
            'Joining',
            'Running',
            'Failed',
            'Released',
            'Lost',
          ])
          .default('Pending'),
        ...commonStatus,
        reason: z.string().optional(),
        next,
        infra: z.strictObject({ name, contract: z.string(), computeContract: name }).optional(),
        winner: did.optional(),
        receipt: strongRef.optional(),
        preparingAt: time
          .optional()
          .describe('When a bidder was last seen getting ready. The time to join counts from then.'),
        joinedAt: time.optional().describe('Set by the node host, once the cluster has the node.'),
      })
      .prefault({}),
  },
  mutable: [],
  columns: {
    Cluster: ({ spec }) => spec.clusterRef.name,
    Phase: ({ status }) => status.phase,
    Bidder: ({ status }) => status.winner,
    Message: ({ status }) => status.message,
  },
});
export type NodeClaim = ObjectOf<typeof NodeClaim>;

export const ClusterLink = defineKind({
  kind: 'ClusterLink',
  plural: 'clusterlinks',
  description: "Carries a cluster's traffic with its nodes, through the tunnel.",
  fields: {
    spec: z.strictObject({ clusterRef: localRef }),
    status: z
      .strictObject({
        phase: z.enum(['Pending', 'Listening']).default('Pending'),
        ...commonStatus,
        nodes: z.array(name).optional().describe('The nodes that are connected now.'),
      })
      .prefault({}),
  },
  mutable: [],
  columns: {
    Phase: ({ status }) => status.phase,
    Nodes: ({ status }) => status.nodes?.length ?? 0,
    Message: ({ status }) => status.message,
  },
});
export type ClusterLink = ObjectOf<typeof ClusterLink>;

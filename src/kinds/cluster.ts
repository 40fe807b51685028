import * as z from '../host/zod.ts';
import { exposedServices } from './address.ts';
import { isolation } from './compute-contract.ts';
import { commonStatus, did, explanation, name, next, seconds, time } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { MAX_CLUSTER_NAME } from './node-network.ts';
import { isConsistent, nodePool } from './node-pool.ts';

const scaler = z.strictObject({
  nextNode: z
    .int()
    .default(1)
    .describe('Node names are never used twice, since an old certificate would still fit.'),
  failures: z
    .int()
    .default(0)
    .describe('Nodes that have failed or been lost since one last lived for two minutes.'),
  lastFailureAt: time.optional(),
  backoffUntil: time.optional(),
  counted: z.array(z.string()).default([]).describe('The ended nodes that the figures above have taken in.'),
  idleSince: z.record(z.string(), time).default({}).describe('By node.'),
  underusedSince: z.record(z.string(), time).default({}).describe('By node.'),
  drainingSince: z.record(z.string(), time).default({}).describe('By node.'),
  consolidatedAt: time.optional().describe('When the drain of an underused node last began.'),
  consolidationPausedUntil: time.optional().describe('Set when a node was needed soon after that.'),
  refused: z
    .record(z.string(), time)
    .default({})
    .describe('By pod uid: until when nothing is rented for it.'),
  denials: z.array(z.strictObject({ did, until: time })).default([]),
  waiting: z
    .array(explanation.extend({ pod: z.string(), node: z.string().optional() }))
    .default([])
    .describe('Some of the pods that do not run yet, and what each waits for.'),
  notices: z
    .array(explanation)
    .default([])
    .describe('Why nodes that should come or go do not, where no pod waits for them.'),
});
export type ScalerState = z.output<typeof scaler>;

export const Cluster = defineKind({
  kind: 'Cluster',
  plural: 'clusters',
  description: 'A Kubernetes cluster that rents its nodes when pods need them.',
  name: name.max(
    MAX_CLUSTER_NAME,
    `is too long: its nodes' names begin with it, so use up to ${MAX_CLUSTER_NAME} characters`,
  ),
  fields: {
    spec: z
      .strictObject({
        running: z
          .boolean()
          .default(false)
          .describe('When false, its nodes are released and its data stays.'),
        ...nodePool,
        isolation: isolation.optional().describe('Rent only nodes with a kernel of their own.'),
        idleHoldSeconds: z
          .int()
          .min(0)
          .max(86_400)
          .default(120)
          .describe('How long a node with no work is kept.'),
        joinTimeoutSeconds: seconds
          .default(300)
          .describe('How long a machine may take to become a ready node.'),
        expose: exposedServices,
        preload: z
          .array(z.strictObject({ name: z.string().max(255), sha256: z.string().regex(/^[0-9a-f]{64}$/) }))
          .max(64)
          .default([])
          .describe('Image archives in the home, which each node loads before it joins.'),
        publishInfra: z
          .boolean()
          .optional()
          .describe("List its nodes' rentals in an Infra record in the Requester's repo, which is public."),
      })
      .check(isConsistent)
      .prefault({}),
    status: z
      .strictObject({
        phase: z.enum(['Initializing', 'Ready', 'Unavailable', 'Draining']).default('Initializing'),
        ...commonStatus,
        next,
        URL: z.string().optional().describe("The API server's address, which never changes."),
        scaler: scaler.optional(),
      })
      .prefault({}),
  },
  columns: {
    Phase: ({ status }) => status.phase,
    URL: ({ status }) => status.URL,
    Message: ({ status }) => status.message,
  },
});
export type Cluster = ObjectOf<typeof Cluster>;

import * as z from 'zod';
import { contractTemplate, nodeJoin } from './compute-contract.ts';
import { commonStatus, did, dnsLabel, localRef, name, seconds, secretRef, time } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';

const entry = z.strictObject({
  name: dnsLabel,
  state: z.enum(['Staged', 'Requested', 'Released']).default('Staged'),
  releaseRequestedAt: time.optional().describe('Changing it retries a release at once.'),
  restartPolicy: z
    .enum(['Never', 'OnFailure'])
    .default('Never')
    .describe(
      'OnFailure: rent again, from another bidder if there is one, when the rental fails or is lost.',
    ),
  ...contractTemplate,
});

const spec = {
  description: z.string().max(1024).optional(),
  contracts: z.array(entry).max(256).default([]),
  secrets: z.array(z.strictObject({ contract: dnsLabel, secretsRef: secretRef })).optional(),
  nodes: z
    .array(
      z.strictObject({
        contract: dnsLabel,
        nodeClaimRef: z.strictObject({ name, uid: z.string() }),
        nodeJoin,
      }),
    )
    .optional()
    .describe("The entries that are a cluster's nodes. Tender writes this."),
  clusterRef: localRef.optional().describe('The cluster whose nodes these are. Tender writes this.'),
};

const status = {
  phase: z
    .enum([
      'Pending',
      'Staged',
      'Deploying',
      'Deployed',
      'Releasing',
      'Released',
      'Degraded',
      'Ending',
      'Deleting',
    ])
    .default('Pending'),
  ...commonStatus,
  contracts: z
    .array(
      z.strictObject({
        name: z.string(),
        phase: z.enum(['Staged', 'Requesting', 'Deployed', 'Releasing', 'Released', 'Failed']),
        computeContract: z.string().optional(),
        winner: did.optional(),
        receiptUri: z.string().optional(),
        message: z.string().optional(),
      }),
    )
    .optional(),
};

export const Infra = defineKind({
  kind: 'Infra',
  plural: 'infras',
  description: 'A set of machines, declared together.',
  fields: { spec: z.strictObject(spec).prefault({}), status: z.strictObject(status).prefault({}) },
  columns: { Phase: (infra) => infra.status.phase, Message: (infra) => infra.status.message },
});
export type Infra = ObjectOf<typeof Infra>;

export const EphemeralInfra = defineKind({
  kind: 'EphemeralInfra',
  plural: 'ephemeralinfras',
  description: 'An Infra that ends by itself.',
  fields: {
    spec: z
      .strictObject({
        ...spec,
        ttlSeconds: seconds.min(60).default(3600),
        endWhen: z.enum(['Complete', 'Deadline']).default('Complete'),
      })
      .prefault({}),
    status: z
      .strictObject({
        ...status,
        expiresAt: time.optional(),
        endedAt: time.optional(),
        endReason: z.enum(['Complete', 'Deadline', 'Deleted']).optional(),
      })
      .prefault({}),
  },
  columns: { Phase: (infra) => infra.status.phase, Message: (infra) => infra.status.message },
});
export type EphemeralInfra = ObjectOf<typeof EphemeralInfra>;

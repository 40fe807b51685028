import * as z from '../host/zod.ts';
import { exposedEntries } from './address.ts';
import { contractTemplate, fitsComputeKind, nodeJoin, UNSERVED_IN_TEMPLATE } from './compute-contract.ts';
import {
  commonStatus,
  did,
  dnsLabel,
  localRef,
  name,
  sandboxEnding,
  seconds,
  secretRef,
  time,
} from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { uniqueBy } from './lists.ts';

const entry = z
  .strictObject({
    name: dnsLabel,
    state: z
      .enum(['Staged', 'Requested', 'Released'])
      .default('Staged')
      .describe('Only a Requested entry is rented. To rent one again, make it Staged, then Requested.'),
    releaseRequestedAt: time.optional().describe('Changing it retries a release at once.'),
    restartPolicy: z
      .enum(['Never', 'OnFailure'])
      .default('Never')
      .describe(
        'OnFailure: rent again, from another bidder if there is one, when the rental fails, is lost, or its bidder stays dark.',
      ),
    ...contractTemplate,
    ttlSeconds: seconds
      .optional()
      .describe(
        'The bidder ends the machine this long after it was asked for. Default: it is renewed for as long as it is Requested, or lasts a day if its bidder takes no renewals.',
      ),
  })
  .check(fitsComputeKind);

const spec = {
  description: z.string().max(1024).optional(),
  contracts: z.array(entry).max(256).check(uniqueBy('name')).default([]),
  secrets: z
    .array(z.strictObject({ contract: dnsLabel, secretsRef: secretRef }))
    .check(uniqueBy('contract'))
    .optional()
    .describe('Files for the guest of an entry.'),
  expose: exposedEntries,
  nodes: z
    .array(
      z.strictObject({
        contract: dnsLabel,
        nodeClaimRef: z.strictObject({ name, uid: z.string() }),
        nodeJoin,
      }),
    )
    .check(uniqueBy('contract'))
    .optional()
    .describe("The entries that are a cluster's nodes. Tender writes this."),
  clusterRef: localRef.optional().describe('The cluster whose nodes these are. Tender writes this.'),
  record: z
    .strictObject({
      // A default would belong to no manager, and so would stay when a manifest drops `record: {}`.
      sync: z
        .enum(['Both', 'Publish'])
        .optional()
        .describe(
          'Both, the default: edits to the record are copied here, and removing it deletes this object. Publish: it is only written.',
        ),
    })
    .optional()
    .describe("Mirror this object in the Requester's repo, which is public."),
};

const restart = z.strictObject({
  failures: z.int().describe('In a row. The wait doubles with each.'),
  avoid: z
    .array(did)
    .describe('The bidders whose machines failed, which are asked only if no other will do.'),
  pending: z
    .strictObject({ at: time, replaces: z.string() })
    .optional()
    .describe('When the next rental is due, and the UID of the contract that failed.'),
});

const entryStatus = z.strictObject({
  name: z.string(),
  phase: z.enum(['Staged', 'Requesting', 'Deployed', 'Releasing', 'Abandoned', 'Released', 'Failed']),
  computeContract: z.string().optional(),
  winner: did.optional(),
  receiptUri: z.string().optional(),
  reason: z.string().optional(),
  message: z.string().optional(),
  next: z.string().optional(),
  drift: z
    .array(z.string())
    .optional()
    .describe('Fields that were edited after the machine was asked for, and so are not in effect.'),
  restart: restart.optional(),
  sandbox: sandboxEnding.optional().describe('How its program ended. The contract has the output.'),
});

const mirror = z.strictObject({
  uri: z.string().describe('Chosen before the record is written, so that a repeat finds it.'),
  cid: z.string().optional().describe('As last seen. Absent until the record is known to exist.'),
  sync: z.enum(['Both', 'Publish']).optional().describe('The mode in which the two last agreed.'),
  syncedGeneration: z.int().optional(),
  declarationHash: z.string().optional().describe('Of the declaration on which the two last agreed.'),
  pendingHash: z.string().optional().describe('Of a declaration whose write may or may not have happened.'),
  writtenAt: time.optional().describe('When a write was last tried.'),
  indexed: z.boolean().optional().describe("Whether the repo's index lists it as it is."),
  ending: z.boolean().optional().describe('The record is being ended, though the object goes on.'),
});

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
  contracts: z.array(entryStatus).optional(),
  record: mirror.optional(),
};

const unserved = UNSERVED_IN_TEMPLATE.map((field) => `spec.contracts[].${field}`);
const partlyServed = { 'spec.record': spec.record.unwrap() };

export const Infra = defineKind({
  kind: 'Infra',
  plural: 'infras',
  description: 'A set of machines, declared together.',
  fields: { spec: z.strictObject(spec).prefault({}), status: z.strictObject(status).prefault({}) },
  unserved,
  partlyServed,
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
        ttlSeconds: seconds.min(60).default(3600).describe('It ends this long after it was created.'),
        endWhen: z
          .enum(['Complete', 'Deadline'])
          .default('Complete')
          .describe(
            'Complete: it also ends once all its rentals have, and releases each sandbox that has its result.',
          ),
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
  unserved,
  partlyServed,
  columns: { Phase: (infra) => infra.status.phase, Message: (infra) => infra.status.message },
});
export type EphemeralInfra = ObjectOf<typeof EphemeralInfra>;

export type AnyInfra = Infra | EphemeralInfra;
export type Entry = z.output<typeof entry>;
export type EntryStatus = z.output<typeof entryStatus>;
export type Restart = z.output<typeof restart>;
export type MirrorStatus = z.output<typeof mirror>;

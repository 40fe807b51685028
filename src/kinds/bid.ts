import * as z from '../host/zod.ts';
import { archivedUntil, commonStatus, did, flavor, size, strongRef, time } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { extensionAnswer, leaseTerms } from './lease.ts';
import { BACKENDS } from './names.ts';

export const machineSize = { cpus: z.int().positive(), mem: size, disk: size };

export const releaseRequest = z.strictObject({
  requestedAt: time,
  request: strongRef.optional().describe("The requester's vm.delete record."),
  reason: z.enum(['deleted_on_request', 'expired', 'lease_lapsed']).default('deleted_on_request'),
});

export const Bid = defineKind({
  kind: 'Bid',
  plural: 'bids',
  description: "A bidder's verdict on one request, and its reservation.",
  fields: {
    spec: z.strictObject({
      rfp: strongRef,
      requesterDid: did,
      askedAt: time.describe('A declined request is judged again when this changes.'),
      accept: strongRef.optional(),
      release: releaseRequest.optional(),
      renewedAt: time.optional().describe('When the requester last renewed its short lease.'),
      renewalCid: z.string().optional().describe('The last version of its renewal record that was counted.'),
      extension: z
        .strictObject({ until: time, askedAt: z.string() })
        .optional()
        .describe('The later expiry that it last asked for.'),
    }),
    status: z
      .strictObject({
        phase: z
          .enum(['Pending', 'Declined', 'Offered', 'Lapsed', 'Refused', 'Reserved', 'Won', 'Ended'])
          .default('Pending')
          .describe('Reserved and Won hold capacity, a sandbox only until its program has ended.'),
        ...commonStatus,
        reason: z.string().optional(),
        next: z.string().optional().describe('What the requester can do about it.'),
        contractName: z
          .string()
          .optional()
          .describe(
            "The `role` in the request, which is the name of the requester's contract unless that sets `vmName`.",
          ),
        vm: z.strictObject(machineSize).optional(),
        operators: z
          .array(did)
          .optional()
          .describe('Those for whom the requester acts. The machine counts towards their caps too.'),
        backend: z
          .enum(BACKENDS)
          .optional()
          .describe('What will run the machine. It is chosen with the bid.'),
        flavor: flavor.optional(),
        bid: strongRef.optional(),
        openUntil: time.optional().describe('The bid cannot be accepted after this.'),
        receipt: strongRef.optional(),
        expiresAt: time.optional().describe('The machine is ended at this time.'),
        lease: leaseTerms.optional().describe('There if renewals are taken for this sale.'),
        extension: extensionAnswer.optional(),
        finishedAt: time.optional(),
        archivedUntil,
      })
      .prefault({}),
  },
  mutable: ['askedAt', 'accept', 'release', 'renewedAt', 'renewalCid', 'extension'],
  columns: {
    Phase: ({ status }) => status.phase,
    Requester: ({ spec }) => spec.requesterDid,
    Size: ({ status: { vm } }) => vm && `${vm.cpus}cpu/${vm.mem}/${vm.disk}`,
    Reason: ({ status }) => status.reason,
  },
});
export type Bid = ObjectOf<typeof Bid>;

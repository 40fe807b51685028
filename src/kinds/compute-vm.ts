import * as z from '../host/zod.ts';
import { machineSize, releaseRequest } from './bid.ts';
import { did, flavor, name, strongRef } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { allow, machineStatus, sandbox, userDataRef } from './machine.ts';

export const MAX_GUEST_ADDRESSES = 8;

const guestAddress = z.strictObject({ tag: z.string().optional(), kind: z.string(), address: z.string() });
export type GuestAddress = z.output<typeof guestAddress>;

export const ComputeVM = defineKind({
  kind: 'ComputeVM',
  plural: 'computevms',
  shortNames: ['vm', 'vms'],
  description: 'A machine that a bidder has sold, whichever backend runs it.',
  fields: {
    spec: z.strictObject({
      backendRef: z.strictObject({ kind: z.string().min(1), name }),
      vm: z.strictObject({ ...machineSize, role: z.string(), flavor: flavor.optional() }),
      owner: z.strictObject({ handle: name.describe('The name of the Bidder.'), did }),
      requester: z.strictObject({ did }),
      userData: userDataRef,
      allow: allow.optional(),
      sandbox: sandbox.optional(),
      contract: z
        .strictObject({ accept: strongRef, receipt: strongRef, submitEventUrl: z.string().optional() })
        .optional(),
      addresses: z
        .array(guestAddress)
        .max(MAX_GUEST_ADDRESSES)
        .optional()
        .describe('Those that the guest has asked its bidder to publish.'),
      release: releaseRequest.optional(),
    }),
    status: machineStatus,
  },
  mutable: ['addresses', 'release'],
  columns: {
    Phase: ({ status }) => status.phase,
    Role: ({ spec }) => spec.vm.role,
    Requester: ({ spec }) => spec.requester.did,
    Backend: ({ spec }) => spec.backendRef.kind,
  },
});
export type ComputeVM = ObjectOf<typeof ComputeVM>;

import * as z from 'zod';
import { machineSize } from './bid.ts';
import { commonStatus, hostKey, secretRef, size, time } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';

/** The same for a ComputeVM and for the backend object that it mirrors. */
export const machineStatus = z
  .strictObject({
    phase: z
      .enum(['Pending', 'Booting', 'Running', 'Lost', 'Failed', 'Releasing'])
      .default('Pending')
      .describe('Lost and Failed are final, and mean that nothing of the machine is left.'),
    ...commonStatus,
    lostReason: z.enum(['GuestPoweroff', 'VMMExited', 'OOMKilled', 'HostRebooted']).optional(),
    startedAt: time.optional(),
    bootedAt: time.optional().describe('When the guest was ready, with its user data run.'),
    guest: z
      .strictObject({ hostKeys: z.array(hostKey), warnings: z.array(z.string()) })
      .optional()
      .describe('What the guest reported once its user data had run.'),
  })
  .prefault({});
export type MachineStatus = z.output<typeof machineStatus>;

export const userDataRef = z.strictObject({ vault: secretRef });

export const flavor = z
  .enum(['node', 'full'])
  .describe(
    'A node has what it takes to join a Kubernetes cluster. A full guest has systemd and cloud-init.',
  );
export type Flavor = z.output<typeof flavor>;

export const NamespaceVM = defineKind({
  kind: 'NamespaceVM',
  plural: 'namespacevms',
  description: "A guest in Linux namespaces of its own, on the host's kernel.",
  fields: {
    spec: z.strictObject({
      hostname: z.string().max(63),
      vcpu: machineSize.cpus,
      mem: size,
      disk: size,
      flavor: flavor.optional(),
      userData: userDataRef,
    }),
    status: machineStatus,
  },
  mutable: [],
  columns: {
    Phase: ({ status }) => status.phase,
    Size: ({ spec }) => `${spec.vcpu}cpu/${spec.mem}/${spec.disk}`,
    Message: ({ status }) => status.message,
  },
});

/** Every backend kind has this shape. */
export type Machine = ObjectOf<typeof NamespaceVM>;
export type MachineKind = typeof NamespaceVM;

export function hasEnded({ phase }: MachineStatus): boolean {
  return phase === 'Lost' || phase === 'Failed';
}

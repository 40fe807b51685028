import * as z from '../host/zod.ts';
import { machineSize } from './bid.ts';
import {
  cidr,
  commonStatus,
  flavor,
  hostKey,
  sandboxResult,
  secretRef,
  seconds,
  size,
  time,
} from './fields.ts';
import { defineKind, type Kind, type Resource } from './kind.ts';

/** The same for a ComputeVM and for the backend object that it mirrors. */
export const machineStatus = z
  .strictObject({
    phase: z
      .enum(['Pending', 'Booting', 'Running', 'Finished', 'Lost', 'Failed', 'Releasing'])
      .default('Pending')
      .describe(
        'Lost and Failed are final, and mean that nothing of the machine is left. Finished: a sandbox has its result.',
      ),
    ...commonStatus,
    lostReason: z.enum(['GuestPoweroff', 'VMMExited', 'OOMKilled', 'HostRebooted']).optional(),
    startedAt: time.optional(),
    bootedAt: time
      .optional()
      .describe('When the guest was ready, with its user data run, or the program had started.'),
    guest: z
      .strictObject({ hostKeys: z.array(hostKey), warnings: z.array(z.string()) })
      .optional()
      .describe('What the guest reported once its user data had run.'),
    result: sandboxResult.optional(),
  })
  .prefault({});
export type MachineStatus = z.output<typeof machineStatus>;

export const userDataRef = z.strictObject({ vault: secretRef });

export type Flavor = z.output<typeof flavor>;

export const allow = z.array(cidr).max(64).describe('Ranges that the fence lets a guest reach.');

export const sandbox = z
  .strictObject({ net: z.boolean(), timeoutSeconds: seconds })
  .describe('The user data is a Deno program, which runs within these limits.');

const common = z.strictObject({
  hostname: z.string().max(63),
  vcpu: machineSize.cpus,
  mem: size,
  disk: size,
  userData: userDataRef,
});
const guestSpec = common.extend({ flavor: flavor.optional(), allow: allow.optional() });

type MachineSpec = z.output<typeof guestSpec> & { sandbox?: z.output<typeof sandbox> };

/** Every backend kind has this shape. */
export type Machine = Resource & { spec: MachineSpec; status: MachineStatus };
export type MachineKind = Kind<Machine, { spec: MachineSpec }>;

function machineKind(
  kind: string,
  plural: string,
  description: string,
  schema: z.ZodType<MachineSpec, MachineSpec> = guestSpec,
): MachineKind {
  return defineKind({
    kind,
    plural,
    description,
    fields: { spec: schema, status: machineStatus },
    mutable: [],
    columns: {
      Phase: ({ status }) => status.phase,
      Size: ({ spec }) => `${spec.vcpu}cpu/${spec.mem}/${spec.disk}`,
      Message: ({ status }) => status.message,
    },
  });
}

export const FirecrackerVM = machineKind(
  'FirecrackerVM',
  'firecrackervms',
  'A microVM that Firecracker runs.',
);

export const QemuVM = machineKind('QemuVM', 'qemuvms', 'A microVM that QEMU runs.');

export const NamespaceVM = machineKind(
  'NamespaceVM',
  'namespacevms',
  "A guest in Linux namespaces of its own, on the host's kernel.",
);

export const DenoSandbox = machineKind(
  'DenoSandbox',
  'denosandboxes',
  'One run of a Deno program.',
  common.extend({ sandbox }),
);

export function hasEnded({ phase }: MachineStatus): boolean {
  return phase === 'Lost' || phase === 'Failed';
}

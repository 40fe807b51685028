import * as z from '../host/zod.ts';
import { machineSize } from './bid.ts';
import {
  type Component,
  componentColumns,
  componentFacts,
  componentSpec,
  componentStatus as status,
  origin,
  serviceRef,
} from './component.ts';
import { policyFields } from './compute-contract.ts';
import { deliveryFields, deliveryStatus } from './delivery.ts';
import { did, flavor, seconds, secretRef, size } from './fields.ts';
import { irohSettings } from './iroh.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { MAX_WARM } from './local-api.ts';
import { allow } from './machine.ts';
import { BACKENDS, MACHINE_BACKENDS } from './names.ts';
import { quotas } from './quotas.ts';

const peers = {
  plcRef: serviceRef,
  pdsRef: serviceRef,
  allowedHosts: z
    .array(z.string().max(261))
    .default([])
    .describe('Hosts, host:port or *.domain that peers may name although their addresses are not public.'),
};

export const party = {
  ...componentSpec,
  ...peers,
  ...deliveryFields,
  accountRef: secretRef.pick({ path: true }).describe("The account's credentials, in the vault."),
  iroh: irohSettings.optional(),
};

export const bidderSources = {
  relayRefs: z.array(serviceRef).max(16).default([]).describe('Where to look for bidders.'),
  bidderDIDs: z.array(did).max(256).default([]).describe('Bidders to ask, beside those that are found.'),
};

const columns = { ...componentColumns, DID: ({ status }: Component) => status.did };

export const USUAL_DARK_SECONDS = 300;

export const Requester = defineKind({
  kind: 'Requester',
  plural: 'requesters',
  description: "Runs its workspace's contracts on the market. It is deleted only after they have finished.",
  fields: {
    spec: z.strictObject({
      ...party,
      ...bidderSources,
      gatewayUrl: origin
        .optional()
        .describe(
          "Set by a gateway for each member, whom peers then reach there. Its PDS is then dialled only if a peer's would be.",
        ),
      quotas: quotas.optional().describe('The most that it rents. A gateway sets this for its members.'),
      bidWindowSeconds: seconds.default(30).describe('The longest wait for bids. A free bid ends it.'),
      receiptTimeoutSeconds: seconds.default(300),
      darkAfterSeconds: seconds
        .optional()
        .describe(
          `A bidder that is silent for this long is dark, and after twice as long it is given up. Default: ${USUAL_DARK_SECONDS}.`,
        ),
    }),
    status: componentFacts.extend(deliveryStatus).prefault({}),
  },
  columns,
});
export type Requester = ObjectOf<typeof Requester>;

const backendStatus = z.strictObject({
  name: z.enum(BACKENDS),
  state: z
    .enum(['Unchecked', 'Works', 'Unfit'])
    .describe('A backend is checked on first need, or soon after the start.'),
  isolation: z.enum(['vm', 'namespace']),
  flavors: z.array(flavor),
  routeOut: z.boolean().optional().describe('Whether its guests can reach what the fence allows.'),
  message: z.string().optional().describe('Why it is unfit, or has no route out.'),
  next: z.string().optional(),
});
export type BackendStatus = z.output<typeof backendStatus>;

export const Bidder = defineKind({
  kind: 'Bidder',
  plural: 'bidders',
  description: 'Sells machines on the market. It is deleted only after they are gone.',
  fields: {
    spec: z.strictObject({
      ...party,
      ...policyFields,
      guestControlPlaneRef: serviceRef,
      relayRefs: z.array(serviceRef).max(16).optional().describe('Whose firehoses to follow. See `streams`.'),
      operator: did.optional().describe('The person who runs this bidder.'),
      backends: z
        .array(z.enum(MACHINE_BACKENDS))
        .min(1)
        .refine((names) => new Set(names).size === names.length, 'name each backend once')
        .optional()
        .describe(
          'A machine is made by the first that works and can serve it. Default: the strongest first.',
        ),
      warm: z
        .int()
        .min(0)
        .max(MAX_WARM)
        .optional()
        .describe('How many VMs of the default size are kept running for the next rentals.'),
      network: z
        .strictObject({ allow: allow.optional() })
        .optional()
        .describe('For machines that are sold from now on.'),
      diskReserve: size
        .optional()
        .describe("Nothing is sold that would leave less free on the home's filesystem. Default: 512M."),
      sharedKernel: z
        .enum(['Operator', 'Trusted'])
        .default('Operator')
        .describe(
          "Who may rent a machine that shares the host's kernel: the operator, or all whom the policy allows. Such a node is only ever the operator's. For sandboxes, see `sandboxes`.",
        ),
      sandboxes: z
        .enum(['Trusted', 'Operator', 'None'])
        .default('Trusted')
        .describe(
          "Who may run a program in a sandbox, which shares the host's kernel: all whom the policy allows, the operator, or nobody.",
        ),
      capacity: z.strictObject(machineSize).describe('What the host has to sell. No one guest gets more.'),
      overcommit: z
        .strictObject({
          cpus: z.number().min(1).default(1),
          mem: z.number().min(1).default(1),
          disk: z.number().min(1).default(1),
        })
        .prefault({})
        .describe('How many times over each part of the capacity is sold.'),
      maxConcurrentGuests: z.int().min(0).optional(),
      maxLifetimeSeconds: seconds
        .optional()
        .describe('The longest that a guest is sold for. Default: as long as its renter asks.'),
      perRenter: z
        .strictObject({
          guests: z.int().min(0).optional(),
          cpus: z.int().positive().optional(),
          mem: size.optional(),
        })
        .optional()
        .describe('The most that one renter holds at a time. An operator and its agents count as one.'),
      suspendParticipation: z
        .boolean()
        .optional()
        .describe('Drain: make no new bids, and honour no open ones. Running guests are untouched.'),
      heartbeatIntervalSeconds: seconds.max(240).default(60),
      bidTtlSeconds: seconds.max(86_400).default(86_400),
    }),
    status: componentFacts
      .extend({
        ...deliveryStatus,
        backends: z.array(backendStatus).optional(),
        fence: z
          .strictObject({ allow: z.array(z.string()), deny: z.array(z.string()) })
          .optional()
          .describe('The ranges that a new guest can and cannot reach. All other IPv4 addresses are open.'),
      })
      .prefault({}),
  },
  columns: {
    ...columns,
    Backends: ({ status }) =>
      status.backends?.flatMap(({ name, state }) => (state === 'Unfit' ? [] : name)).join(','),
  },
});
export type Bidder = ObjectOf<typeof Bidder>;

export const GuestControlPlane = defineKind({
  kind: 'GuestControlPlane',
  plural: 'guestcontrolplanes',
  description: "Answers the calls of its workspace's guests, and issues their identity tokens.",
  fields: { spec: z.strictObject({ ...componentSpec, ...peers }), status },
  columns: componentColumns,
});
export type GuestControlPlane = ObjectOf<typeof GuestControlPlane>;
